#include <sys/resource.h>

#include <csignal>
#include <random>

#include "daemon/audit/audit_log.h"
#include "daemon/audit/database.h"
#include "proto/control.pb.h"
#include "tests/unit/config/support.h"

namespace agentjail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class AuditTest : public testing::Test {
 protected:
  void Reopen() {
    log_.reset();
    log_ = std::make_unique<AuditLog>(path_);
  }

  void Add(int count) {
    for (int i = 0; i < count; ++i) {
      log_->Record({.session = "s",
                    .kind = "hook",
                    .verdict = "allow",
                    .subject = std::to_string(++added_)});
    }
  }

  std::vector<std::string> Subjects(v1::AuditQuery query = {}) {
    std::vector<std::string> subjects;
    for (bool more = true; more; query.clear_latest()) {
      const v1::AuditPage page = log_->Read(query);
      for (const auto& row : page.rows()) subjects.push_back(row.subject());
      query.set_after_id(page.last_id());
      more = page.more();
    }
    return subjects;
  }

  v1::AuditRow Row(int64_t id) {
    v1::AuditQuery query;
    query.set_id(id);
    return log_->Read(query).rows().at(0);
  }

  // Prunes rows older than 30 days, with both clocks given in days. Returns how many have gone.
  int64_t PruneOn(double day, const std::string& boot, double uptime) {
    constexpr double kDay = 86400e6;
    log_->Prune({std::chrono::days(30), 1 << 30}, {today_ + static_cast<int64_t>(day * kDay), boot,
                                                   static_cast<int64_t>(uptime * kDay)});
    return log_->Verify().pruned();
  }

  static std::string Noise(size_t size) {
    std::mt19937 random(size);
    std::string text(size, ' ');
    for (char& c : text) c = static_cast<char>('0' + random() % 10);
    return text;
  }

  ScratchDirectory scratch_;
  std::string path_ = scratch_ / "audit.db";
  std::unique_ptr<AuditLog> log_ = std::make_unique<AuditLog>(path_);
  int added_ = 0;
  const int64_t today_ = ReadClocks().date;
};

TEST_F(AuditTest, ARowIsCommittedWhenRecordReturns) {
  Add(1);
  EXPECT_EQ(Database(path_).Integer("SELECT count(*) FROM events"), 1);
  EXPECT_EQ(std::filesystem::status(path_).permissions(), std::filesystem::perms(0600));
}

TEST_F(AuditTest, NoSecretReachesTheFile) {
  const std::string token = "ghp_" + std::string(36, 'Z');
  log_->Record({.kind = "provider",
                .subject = "curl -d " + token,
                .reason = token,
                .details = {{"note", token}, {"password", "hunter2"}},
                .figures = {{"input_tokens", 7}},
                .request_body = "{\"text\": \"" + token + "\"}",
                .response_body = std::string(100000, 'a')});
  const v1::AuditRow row = Row(1);
  EXPECT_EQ(row.subject(), "curl -d [redacted:github-token]");
  EXPECT_EQ(row.details(),
            R"({"input_tokens":7,"note":"[redacted:github-token]","password":"[redacted]"})");
  EXPECT_EQ(row.request_body(), R"({"text": "[redacted:github-token]"})");
  EXPECT_EQ(row.response_body(), std::string(100000, 'a'));
  log_.reset();
  const std::string file = ReadFile(path_, 1 << 20).value_or("");
  EXPECT_EQ(file.find(token), file.npos);
  EXPECT_LT(file.size(), 70000);  // The body is compressed.
}

TEST_F(AuditTest, LongAndInvalidTextIsStoredSafely) {
  log_->Record(
      {.kind = "hook", .subject = std::string(1 << 20, 'x'), .reason = std::string("a\0\xFF", 3)});
  EXPECT_THAT(Row(1).subject(), testing::EndsWith("x [cut from 1048576 bytes]"));
  EXPECT_EQ(Row(1).reason(), std::string("a\0\uFFFD", 5));
  EXPECT_EQ(log_->Verify().problem(), "");
}

TEST_F(AuditTest, FiltersTakeTheirValuesAsText) {
  log_->Record({.session = "abc",
                .kind = "hook",
                .verdict = "deny",
                .rule = "a/b",
                .subject = "100%",
                .details = {{"tool", "Bash"}}});
  log_->RecordSoon({.session = "xabc", .kind = "net", .verdict = "allow", .subject = "Host"});
  const auto matching = [&](const std::function<void(v1::AuditQuery&)>& set) {
    v1::AuditQuery query;
    set(query);
    return Subjects(query);
  };
  EXPECT_THAT(matching([](auto& q) { q.set_session("ab"); }), ElementsAre("100%"));
  EXPECT_THAT(matching([](auto& q) { q.add_kinds("net"); }), ElementsAre("Host"));
  EXPECT_THAT(matching([](auto& q) { q.add_verdicts("deny"); }), ElementsAre("100%"));
  EXPECT_THAT(matching([](auto& q) { q.set_tool("bash"); }), ElementsAre("100%"));
  EXPECT_THAT(matching([](auto& q) { q.set_rule("a/*"); }), ElementsAre("100%"));
  EXPECT_THAT(matching([](auto& q) { q.set_text("%"); }), ElementsAre("100%"));
  EXPECT_THAT(matching([](auto& q) { q.set_latest(1); }), ElementsAre("Host"));
  EXPECT_THAT(matching([](auto& q) { q.set_latest(9); }), ElementsAre("100%", "Host"));
  log_->Record({.session = "abd", .kind = "hook", .subject = "other"});
  EXPECT_THAT(matching([](auto& q) { q.set_session("ab"); }), ElementsAre("100%", "other"));
  EXPECT_THAT(matching([](auto& q) { q.set_session("' OR 1=1 --"); }), ElementsAre());
}

TEST_F(AuditTest, ManyThreadsMakeOneChain) {
  std::vector<std::thread> threads(8);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 150; ++i) {
        log_->Record({.kind = "hook"});
        log_->RecordSoon({.kind = "net"});
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(Subjects().size(), 2400);
  Reopen();
  Add(1);
  EXPECT_EQ(log_->Verify().rows(), 2401);
  EXPECT_EQ(log_->Verify().problem(), "");
}

TEST_F(AuditTest, TwoDaemonsThatOverlapMakeOneChain) {
  AuditLog other(path_);
  Add(2);
  other.Record({.kind = "net"});
  Add(1);
  EXPECT_EQ(log_->Verify().rows(), 4);
}

TEST_F(AuditTest, VerifyFindsTamperingAfterRetentionHasPruned) {
  const std::pair<const char*, const char*> cases[] = {
      {"UPDATE events SET verdict = 'deny' WHERE id = 5", "row 5 was edited"},
      {"UPDATE events SET time = time + 1 WHERE id = 4", "row 4 was edited"},
      {"DELETE FROM events WHERE id = 5", "row 5 was removed"},
      {"DELETE FROM events WHERE id = 4", "row 4 was removed"},
      {"DELETE FROM events WHERE id = 7", "row 7 was removed"},
      {"DELETE FROM events", "row 4 was removed"},
      {"UPDATE events SET id = -id WHERE id IN (5, 6); UPDATE events SET id = 11 + id WHERE id < 0",
       "row 5 was edited or moved"},
      {"UPDATE bodies SET request = x'00'", "row 7 had its bodies edited"},
      {"DELETE FROM bodies", "row 7 had its bodies"},
      {"UPDATE bodies SET request = x'', response = request", "row 7 had its bodies"},
      {"UPDATE bodies SET in_pieces = 0", "row 7 had its bodies"},
      {"DELETE FROM piece_bytes", "row 7 had its bodies"},
      {"UPDATE piece_bytes SET bytes = replace(bytes, 'hello', 'jello')", "row 7 had its bodies"},
  };
  for (const auto& [sql, problem] : cases) {
    path_ += "x";
    Reopen();
    Add(3);
    log_->Prune({.max_age = std::chrono::seconds(-1), .max_bytes = 1 << 30});
    Add(3);
    log_->Record({.kind = "provider", .request_body = "hello"});
    ASSERT_EQ(log_->Verify().problem(), "");
    ASSERT_EQ(log_->Verify().pruned(), 3);
    Database(path_).Execute(sql);
    EXPECT_THAT(log_->Verify().problem(), HasSubstr(problem)) << sql;
    Reopen();
    Add(1);
    EXPECT_THAT(log_->Verify().problem(), HasSubstr(problem)) << sql;
  }
}

TEST_F(AuditTest, WhatRequestsRepeatIsStoredOnce) {
  std::vector<std::string> requests;
  std::string conversation;
  for (int turn = 1; turn <= 30; ++turn) {
    conversation += Noise(1000 + turn);
    // As with a real agent, the start changes too, and the tools follow the conversation.
    requests.push_back(std::to_string(turn * turn) + conversation + Noise(60000));
    log_->Record({.kind = "provider", .request_body = requests.back(), .response_body = "ok"});
  }
  Reopen();
  EXPECT_LT(std::filesystem::file_size(path_), 300000);  // Compressed one by one they take 1 MB.
  for (int id = 1; id <= 30; ++id) {
    EXPECT_EQ(Row(id).request_body(), requests[id - 1]);
    EXPECT_EQ(Row(id).response_body(), "ok");
  }
  EXPECT_EQ(log_->Verify().problem(), "");
}

TEST_F(AuditTest, RetentionBySizeTakesTheOldestBodiesAndKeepsEveryRow) {
  log_->Record({.kind = "hook", .verdict = "deny"});
  const auto request = [](int id) { return Noise(20000) + Noise(100000 + id); };
  for (int id = 2; id <= 21; ++id) log_->Record({.kind = "provider", .request_body = request(id)});
  log_->Prune({std::chrono::days(1), 300000});
  EXPECT_EQ(Subjects().size(), 21);
  EXPECT_FALSE(Row(2).has_bodies());
  EXPECT_EQ(Row(2).details(), R"({"bodies":"pruned by retention"})");
  EXPECT_EQ(Row(1).details(), "{}");
  for (int id = 19; id <= 21; ++id) EXPECT_EQ(Row(id).request_body(), request(id));
  EXPECT_EQ(log_->Verify().problem(), "");
  EXPECT_EQ(log_->Verify().pruned(), 0);
  log_.reset();
  EXPECT_LE(std::filesystem::file_size(path_), 300000);
}

TEST_F(AuditTest, RetentionBySizeTakesTheOldestRowsOnceNoBodyIsLeft) {
  for (int i = 0; i < 100; ++i) {
    log_->Record({.subject = std::to_string(i), .reason = Noise(9000), .request_body = Noise(i)});
  }
  log_->SetRetention([] { return Retention{std::chrono::days(1), 300000}; });
  ASSERT_TRUE(Eventually([&] { return Subjects().size() < 30; }));
  EXPECT_THAT(Subjects(), testing::IsSupersetOf({"90", "99"}));
  EXPECT_EQ(Database(path_).Integer("SELECT count(*) FROM piece_bytes"), 0);
  EXPECT_EQ(log_->Verify().problem(), "");
}

TEST_F(AuditTest, AnExpiredRowTakesItsOwnTextAlongAndLeavesWhatIsShared) {
  const auto pieces = [&] { return Database(path_).Integer("SELECT count(*) FROM piece_bytes"); };
  log_->Record({.kind = "provider", .request_body = "shared", .response_body = "old"});
  PruneOn(0, "boot", 0);
  log_->Record({.kind = "provider", .request_body = "shared", .response_body = "new"});
  EXPECT_EQ(pieces(), 3);
  EXPECT_EQ(PruneOn(31, "boot", 31), 1);
  EXPECT_EQ(pieces(), 2);
  EXPECT_EQ(Row(2).request_body(), "shared");
  EXPECT_EQ(PruneOn(62, "boot", 62), 2);
  EXPECT_EQ(pieces(), 0);
}

TEST_F(AuditTest, RowsExpireAsTimePassesThroughReboots) {
  Add(1);
  for (int day = 0; day < 30; day += 2) ASSERT_EQ(PruneOn(day, std::to_string(day), 0), 0);
  Add(1);
  EXPECT_EQ(PruneOn(29, "last", 0), 0);
  EXPECT_EQ(PruneOn(31, "last", 2), 1);
  EXPECT_EQ(PruneOn(58, "last", 29), 1);
  EXPECT_EQ(PruneOn(60, "last", 31), 2);
}

TEST_F(AuditTest, AWrongClockPrunesNothingAndRetentionGoesOnAfterIt) {
  int boots = 0;
  for (const bool reboots : {false, true}) {
    for (const double wrong : {31.0, 4000.0, -31.0, -20000.0}) {
      for (const double day : {wrong, 0.0, wrong, 0.0}) {
        Add(1);
        ASSERT_EQ(PruneOn(day, std::to_string(reboots ? ++boots : 0), 0), 0) << day;
      }
    }
  }
  for (int boot = 0; boot < 40; ++boot) ASSERT_EQ(PruneOn(boot % 2 * 2, "", 0), 0);
  EXPECT_EQ(PruneOn(0, "last", 0), 0);
  EXPECT_EQ(PruneOn(31, "last", 31), added_);
}

TEST_F(AuditTest, RowsOfAnOlderVersionAgeByTheirDatesWhereThoseArePlausible) {
  Add(41);
  // One a day until now, and the first from a clock that stood at 1970.
  Database(path_).Execute(
      "UPDATE events SET time = iif(id = 1, 0, time - (41 - id) * 86400000000)");
  log_->Prune({std::chrono::hours(30 * 24 + 12), 1 << 30});
  EXPECT_EQ(Subjects().front(), "11");
}

TEST_F(AuditTest, ACorruptFileIsSetAsideWhole) {
  log_.reset();
  scratch_.Write("audit.db", Noise(10000));
  Reopen();
  Add(1);
  EXPECT_EQ(Row(1).rule(), "audit/set-aside");
  EXPECT_EQ(ReadFile(Row(1).subject(), 1 << 20), Noise(10000));
  EXPECT_THAT(log_->Problems(), ElementsAre(HasSubstr(Row(1).subject())));
  EXPECT_EQ(log_->Verify().rows(), 2);
  EXPECT_THAT(log_->Verify().problem(), HasSubstr(Row(1).subject()));
  std::filesystem::remove(Row(1).subject());
  EXPECT_EQ(log_->Verify().problem(), "");
}

TEST_F(AuditTest, DamageFoundByAReadIsSetAsideToo) {
  Add(500);
  log_.reset();
  std::string bytes = ReadFile(path_, 1 << 20).value_or("");
  const size_t page_of_rows = bytes.find("hookallow250") / 4096 * 4096;
  scratch_.Write("audit.db", bytes.replace(page_of_rows, 4096, Noise(4096)));
  Reopen();
  EXPECT_THAT(ErrorOf([&] { Subjects(); }), HasSubstr("set aside"));
  EXPECT_EQ(ReadFile(Row(1).subject(), 1 << 20), bytes);
}

TEST_F(AuditTest, ALockFailsRecordAndOnlyDelaysRecordSoon) {
  Database other(path_);
  other.Execute("BEGIN EXCLUSIVE");
  EXPECT_THAT(ErrorOf([&] { Add(1); }), HasSubstr("locked; close the program"));
  EXPECT_THAT(log_->Problems(), ElementsAre(HasSubstr("locked")));
  log_->RecordSoon({.kind = "net", .subject = "late"});
  other.Execute("COMMIT");
  EXPECT_THAT(Subjects(), ElementsAre("late"));
  EXPECT_THAT(log_->Problems(), ElementsAre());
}

TEST_F(AuditTest, RowsPastTheQueuesLimitAreCounted) {
  Database other(path_);
  other.Execute("BEGIN EXCLUSIVE");
  for (int i = 0; i < 20100; ++i) log_->RecordSoon({.kind = "net"});
  other.Execute("COMMIT");
  Reopen();
  v1::AuditQuery query;
  query.set_rule("audit/dropped");
  const int dropped = std::stoi(Subjects(query).at(0));
  EXPECT_EQ(other.Integer("SELECT count(*) FROM events WHERE kind = 'net'") + dropped, 20100);
}

TEST_F(AuditTest, WithoutRoomTheRowIsKeptAndItsBodiesAreNot) {
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small = {200000, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  log_->RecordSoon({.kind = "provider", .subject = "large", .request_body = Noise(1 << 20)});
  const bool stored = Eventually([&] { return !Subjects().empty(); });
  setrlimit(RLIMIT_FSIZE, &before);
  ASSERT_TRUE(stored);
  EXPECT_THAT(Row(1).details(), HasSubstr("not stored: the disk was full"));
  EXPECT_EQ(log_->Verify().problem(), "");
}

TEST_F(AuditTest, ADeletedFileIsMadeAgain) {
  Add(1);
  std::filesystem::remove(path_);
  Add(1);
  EXPECT_THAT(Subjects(), ElementsAre("2"));
}

TEST_F(AuditTest, AFileFromANewerVersionIsLeftAlone) {
  Database(path_).Execute("PRAGMA user_version = 999");
  EXPECT_THAT(ErrorOf([&] { Reopen(); }), HasSubstr("newer agentjail"));
  EXPECT_EQ(Database(path_).Integer("PRAGMA user_version"), 999);
}

// The fixture is never made again: every later version must read it as it is.
TEST_F(AuditTest, OpensTheFirstStoredFormat) {
  log_.reset();
  scratch_.Write("audit.db", ReadFixture("audit-v1.db"));
  Reopen();
  EXPECT_THAT(Subjects(),
              ElementsAre("git push --force origin main", "POST api.example.test/v1/messages"));
  EXPECT_EQ(Row(3).response_body(), R"({"content":"hello"})");
  Add(1);
  EXPECT_EQ(log_->Verify().rows(), 3);
  EXPECT_EQ(log_->Verify().pruned(), 1);
  EXPECT_EQ(log_->Verify().problem(), "");
}

}  // namespace
}  // namespace agentjail
