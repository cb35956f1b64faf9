// The profile, read by the evaluator, must give the answers that `why` gives.

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/files/glob.h"
#include "tests/unit/seatbelt/mac.h"

namespace agentjail {
namespace {

constexpr const char* kOddNames[] = {"a",
                                     "a b",
                                     "a-b",
                                     "ab",
                                     "q\"uote",
                                     "back\\slash",
                                     "\")) (allow default) ;",
                                     "new\nline",
                                     "é日本",
                                     "(paren",
                                     "semi;colon",
                                     "x=y",
                                     "$HOME",
                                     "dot.+^$|",
                                     "\xff\x01",
                                     "#\"",
                                     "node_modules",
                                     ".env",
                                     ".env.local",
                                     ".env.example",
                                     "k.pem",
                                     "kxpem",
                                     "id_rsa",
                                     "credentials",
                                     ".ssh",
                                     ".mcp.json"};

class RandomMac {
 public:
  explicit RandomMac(unsigned seed)
      : random_(seed), mac_(std::string("/Users/") + Name(16), Name(16)) {
    const Spec& spec = mac_.spec;
    directories_ = {spec.home,      spec.project,      spec.project + "/src", spec.home + "/.ssh",
                    "/private/tmp", "/Volumes/Backup", "/Users/other",        Mac::kTemporary};
    for (int i = 0; i < 30; ++i) AddNode();
    FilePolicy& file = mac_.policy.file;
    for (Entries* entries : {&file.read_only, &file.read_write, &file.deny, &file.extra_deny}) {
      for (size_t count = Below(4); count > 0; --count) {
        const std::string path = Below(5) == 0 ? EscapeGlob(Pick(directories_)) + "/*" : AnyPath();
        entries->push_back({path, "policy.yaml:1", Below(6) == 0 ? Layer::kManaged : Layer::kUser});
      }
    }
    mac_.policy.credentials.keychain = Below(2) == 0;
  }

  v1::Permissions Permissions() {
    v1::Permissions given;
    given.set_write_any(Below(6) == 0);
    given.set_read_any(given.write_any() || Below(4) == 0);
    given.set_write_git(Below(4) == 0);
    given.set_write(given.write_any() || given.write_git() || Below(2) == 0);
    if (Below(2) == 0) given.add_read_paths(Pick(made_));
    if (Below(2) == 0) given.add_write_paths(Pick(made_));
    return given;
  }

  std::set<std::string> PathsToAsk() {
    std::set<std::string> paths(made_.begin(), made_.end());
    for (int i = 0; i < 30; ++i) paths.insert(AnyPath());
    for (const auto& [path, rule] : mac_.spec.files.all()) {
      if (rule.kind == NodeKind::kAbsent && Below(12) != 0) continue;
      paths.insert({path, path + "x", std::string(ParentOf(path))});
      if (rule.kind != NodeKind::kFile) paths.insert(JoinPath(path, Name()));
    }
    return paths;
  }

  Mac& mac() { return mac_; }

 private:
  size_t Below(size_t bound) { return random_() % bound; }
  std::string Name(size_t among = std::size(kOddNames)) { return kOddNames[Below(among)]; }
  const std::string& Pick(const std::vector<std::string>& from) { return from[Below(from.size())]; }
  std::string NewPath() {
    const std::string directory = Pick(directories_);
    return JoinPath(directory, Name());
  }
  std::string AnyPath() { return Below(3) == 0 ? NewPath() : Pick(made_); }

  void AddNode() {
    const std::string path = NewPath();
    if (mac_.host.Stat(path).kind != NodeKind::kAbsent) return;
    const size_t kind = Below(7);
    if (kind < 3) {
      mac_.host.AddDirectory(path);
      directories_.push_back(path);
    } else if (kind < 6 || made_.empty()) {
      mac_.host.AddFile(path);
      if (kind == 5) mac_.host.tracked.insert(path);
    } else {
      mac_.host.AddLink(path, Pick(made_));
    }
    made_.push_back(path);
  }

  std::mt19937 random_;
  Mac mac_;
  std::vector<std::string> directories_;
  std::vector<std::string> made_;
};

void ExpectAgreement(bool permish) {
  size_t answers[2] = {};
  for (unsigned seed = 1; seed <= 40; ++seed) {
    RandomMac random(seed);
    Mac& mac = random.mac();
    SeatbeltProfile profile;
    try {
      profile = permish ? mac.Permish(random.Permissions()) : mac.Shield();
    } catch (const UserError&) {
      continue;  // The policy denies the project itself, or what a flag asks for.
    }
    const sbpl::Evaluator evaluator(profile);
    for (const std::string& path : random.PathsToAsk()) {
      for (const Access wanted : {Access::kRead, Access::kWrite}) {
        const PathVerdict why = JudgePath(mac.spec, mac.host, path, wanted);
        ++answers[why.allowed ? 1 : 0];
        ASSERT_EQ(mac.ProfileAllows(evaluator, path, wanted), why.allowed)
            << "seed " << seed << (wanted == Access::kRead ? ", read " : ", write ")
            << Printable(path) << ": " << Printable(why.reason);
      }
    }
  }
  EXPECT_GT(answers[0], 2000U);
  EXPECT_GT(answers[1], 2000U);
}

TEST(SeatbeltAgreement, TheShieldOnRandomTreesAndPolicies) { ExpectAgreement(false); }
TEST(SeatbeltAgreement, PermishOnRandomTreesAndFlags) { ExpectAgreement(true); }

TEST(SeatbeltAgreement, NoNameChangesTheShapeOfAProfile) {
  const auto lines = [](const SeatbeltProfile& profile) {
    return Split(profile.text, '\n').size();
  };
  const size_t plain = lines(Mac().Shield());
  for (size_t i = 0; i < 16; ++i) {
    Mac mac(std::string("/Users/") + kOddNames[i], kOddNames[i]);
    const SeatbeltProfile profile = mac.Shield();
    EXPECT_EQ(lines(profile), plain) << Printable(kOddNames[i]);
    const std::string shown = DescribeSeatbeltProfile("summary", profile);
    const sbpl::Evaluator evaluator({shown, profile.parameters});
    EXPECT_EQ(mac.AccessBy(evaluator, mac.spec.project + "/new"), Access::kWrite);
    EXPECT_EQ(mac.AccessBy(evaluator, mac.spec.home + "/.ssh/id_rsa"), Access::kNone);
  }
}

}  // namespace
}  // namespace agentjail
