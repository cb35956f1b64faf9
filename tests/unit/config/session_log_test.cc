#include "base/session_log.h"

#include "tests/unit/config/support.h"

namespace agentjail {
namespace {

class SessionLogTest : public testing::Test {
 protected:
  static constexpr uint64_t kMebibyte = 1 << 20;

  // Each mebibyte is made of one letter.
  void Write(int mebibytes) {
    for (int i = 0; i < mebibytes; ++i) {
      writer_.Add(std::string(kMebibyte, static_cast<char>('A' + written_++ % 26)));
      ASSERT_LE(std::filesystem::file_size(path_), kMaxSessionLogBytes);
    }
  }

  // Reads to the end, and checks that each block is what was written at its position.
  static uint64_t ReadOn(SessionLogReader& reader, SessionLogPosition& position) {
    uint64_t shown = 0;
    while (const std::optional<std::string> block = reader.Read()) {
      const uint64_t start = position.get();
      position.Add(block->substr(0, 20));  // As a pipe may split it.
      position.Add(block->substr(std::min<size_t>(20, block->size())));
      if (block->ends_with("dropped]\n")) continue;
      EXPECT_EQ(block->front(), 'A' + start / kMebibyte % 26);
      EXPECT_EQ(block->back(), 'A' + (position.get() - 1) / kMebibyte % 26);
      shown += block->size();
    }
    return shown;
  }

  ScratchDirectory scratch_;
  const std::string path_ = scratch_ / "a.log";
  SessionLogWriter writer_{path_};
  uint64_t written_ = 0;
};

TEST_F(SessionLogTest, AFollowerMissesNothingUnlessItFallsBehindAndThenKnowsHowMuch) {
  SessionLogReader reader(path_);
  SessionLogPosition position;
  for (int round = 0; round < 4; ++round) {
    Write(10);
    EXPECT_EQ(ReadOn(reader, position), 10 * kMebibyte);
  }
  Write(45);
  EXPECT_LT(ReadOn(reader, position), 45 * kMebibyte);
  EXPECT_EQ(position.get(), written_ * kMebibyte);

  Write(1);
  SessionLogReader resumed(path_, position.get());
  EXPECT_EQ(ReadOn(resumed, position), kMebibyte);
}

TEST_F(SessionLogTest, ADeletedLogStaysDeleted) {
  std::filesystem::remove(path_);
  writer_.Add("late");
  EXPECT_FALSE(std::filesystem::exists(path_));
  EXPECT_EQ(SessionLogReader(path_).Read(), std::nullopt);
}

}  // namespace
}  // namespace agentjail
