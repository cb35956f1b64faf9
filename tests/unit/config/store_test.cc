#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <mutex>

#include "daemon/audit/audit_sink.h"
#include "daemon/config/policy_store.h"
#include "daemon/config/trust.h"
#include "proto/launch.pb.h"
#include "tests/unit/config/support.h"

namespace agentjail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class RuleRecorder : public AuditSink {
 public:
  void Record(AuditEvent event) override { RecordSoon(std::move(event)); }
  void RecordSoon(AuditEvent event) override {
    const std::lock_guard lock(mutex_);
    rules_.push_back(event.rule);
  }
  std::vector<std::string> rules() {
    const std::lock_guard lock(mutex_);
    return rules_;
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> rules_;
};

class StoreTest : public testing::Test {
 protected:
  static constexpr char kUser[] = "home/.agentjail/policy.yaml";
  static constexpr char kProject[] = "home/shop/.agentjail/policy.yaml";

  StoreTest() {
    MakeDirectories(root_ / "home/.agentjail");
    context_.set_directory(root_ / "home/shop");
  }
  std::shared_ptr<const Policy> Load() { return store_.Load(context_, root_ / "home/shop"); }
  std::string LoadError() {
    return ErrorOf([&] { Load(); });
  }

  // Changes something, and expects the listener to be told once `seen` holds.
  void ExpectNoticed(const std::function<void()>& change,
                     const std::function<bool(const Policy&)>& seen) {
    std::atomic<bool> noticed = false;
    const auto held = Load();
    store_.Watch([&] { noticed = noticed || seen(*Load()); });
    change();
    EXPECT_TRUE(Eventually([&] { return noticed.load(); }));
    store_.Watch(nullptr);
  }

  ScratchDirectory root_;
  RuleRecorder audit_;
  v1::Context context_;
  PolicyStore store_{root_ / "home", audit_, {root_ / "etc", getuid()}};
};

TEST_F(StoreTest, GivesTheSamePointerUntilTheContentChanges) {
  root_.Write(kUser, "network: {local: true }");
  const auto first = Load();
  EXPECT_EQ(Load(), first);
  root_.Write(kUser, "network: {local: true }");
  EXPECT_EQ(Load(), first);
  EXPECT_THAT(first->files, ElementsAre(root_ / kUser));
}

TEST_F(StoreTest, SeesEachOfManyQuickRewritesOfOneSize) {
  for (int port = 1000; port < 1100; ++port) {
    WriteAll(Open(root_ / kUser, O_WRONLY | O_CREAT, 0600).get(),
             "network: {host_ports: [" + std::to_string(port) + "]}", "policy");
    ASSERT_THAT(Load()->network.host_ports, ElementsAre(port));
  }
}

TEST_F(StoreTest, ABrokenFileStopsLoadsAndEachChangeIsAuditedOnce) {
  root_.Write(kUser, "network: {local: true}");
  Load();
  root_.Write(kUser, "network:\n  locl: true");
  EXPECT_THAT(LoadError(), testing::StartsWith("~/.agentjail/policy.yaml:2:3: unknown key"));
  EXPECT_THAT(store_.Errors(), ElementsAre(LoadError()));
  root_.Write(kUser, "network: {local: false}");
  EXPECT_FALSE(Load()->network.local);
  std::filesystem::remove(root_ / kUser);
  Load();
  EXPECT_THAT(audit_.rules(),
              ElementsAre("policy/loaded", "policy/invalid", "policy/changed", "policy/removed"));
}

TEST_F(StoreTest, WhatIsNotAReadableFileIsAnErrorAndNeverTheDefaults) {
  ASSERT_EQ(mkfifo((root_ / kUser).c_str(), 0600), 0);
  EXPECT_THAT(LoadError(), HasSubstr("not a regular file"));
  std::filesystem::remove(root_ / kUser);
  std::filesystem::create_symlink("nowhere", root_ / kUser);
  EXPECT_THAT(LoadError(), HasSubstr("a link to nothing"));
  context_.set_policy_file(root_ / "absent.yaml");
  EXPECT_THAT(LoadError(), HasSubstr("absent.yaml: no such policy file"));
}

TEST_F(StoreTest, NoticesEveryKindOfSource) {
  ExpectNoticed([&] { root_.Write(kUser, "network: {local: true}"); },
                [](auto& p) { return p.network.local; });
  ExpectNoticed([&] { root_.Write(kProject, "file: {tmp: private}"); },
                [](auto& p) { return p.file.private_tmp; });
  ExpectNoticed([&] { root_.Write("etc/managed.d/1.yaml", "network: {local: false}"); },
                [](auto& p) { return !p.network.local; });
  ExpectNoticed([&] { root_.Write("etc/managed.d/2.yaml", "sandbox: {required: true}"); },
                [](auto& p) { return p.sandbox.required; });
}

TEST_F(StoreTest, NoticesAChangeBehindALink) {
  root_.Write("dotfiles/policy.yaml", "");
  std::filesystem::create_symlink(root_ / "dotfiles/policy.yaml", root_ / kUser);
  ExpectNoticed([&] { root_.Write("dotfiles/policy.yaml", "network: {local: true}"); },
                [](auto& p) { return p.network.local; });
}

TEST_F(StoreTest, StillWatchesAHeldPolicyAfterManyOthers) {
  ExpectNoticed(
      [&] {
        for (int i = 0; i < 300; ++i) store_.Load({}, root_ / ("other" + std::to_string(i)));
        root_.Write(kProject, "file: {tmp: private}");
      },
      [](auto& p) { return p.file.private_tmp; });
}

TEST_F(StoreTest, TrustIsForOneContentAtOnePath) {
  const std::string text = "network: {local: true}";
  root_.Write(kProject, text);
  WriteTrustRecords(root_ / "home",
                    {{root_ / "elsewhere/.agentjail/policy.yaml", ContentHash(text)}});
  EXPECT_FALSE(Load()->network.local);
  WriteTrustRecords(root_ / "home", {{root_ / kProject, ContentHash(text)}});
  EXPECT_TRUE(Load()->network.local);
  root_.Write(kProject, text + " # edited");
  EXPECT_FALSE(Load()->network.local);
}

TEST_F(StoreTest, DamagedTrustRecordsTrustNothing) {
  root_.Write(kProject, "network: {local: true}");
  root_.Write("home/.agentjail/trust.json", "{\"version\": 1, \"files\": [3]}");
  EXPECT_FALSE(Load()->network.local);
  EXPECT_THAT(Load()->notices, testing::Contains(HasSubstr("trust.json is damaged")));
}

TEST_F(StoreTest, ANearerProjectFileDoesNotHideTheOuterOne) {
  root_.Write(kProject, "file: {deny: [outer]}");
  root_.Write("home/shop/api/.agentjail/policy.yaml", "file: {deny: [inner]}");
  context_.set_directory(root_ / "home/shop/api/src");
  EXPECT_THAT(ValuesOf(Load()->file.deny), ElementsAre("outer", "inner"));
}

TEST_F(StoreTest, AProjectFileMayNotLeadOutOfTheProject) {
  root_.Write("home/.netrc", "hunter2: x");
  MakeDirectories(root_ / "home/shop/.agentjail");
  std::filesystem::create_symlink(root_ / "home/.netrc", root_ / kProject);
  EXPECT_THAT(LoadError(), testing::EndsWith("leaves the project; put the file itself there"));
}

TEST_F(StoreTest, TheUsersFileIsNeverAProjectLayer) {
  root_.Write(kUser, "network: {local: true}");
  context_.set_directory(root_ / "home");
  EXPECT_THAT(store_.Load(context_, root_ / "home")->files, ElementsAre(root_ / kUser));
}

TEST_F(StoreTest, ADoubtfulManagedFileFailsClosed) {
  root_.Write("etc/managed.yaml", "sandbox: {required: true}");
  ASSERT_TRUE(Load()->sandbox.required);
  for (const char* name : {"etc/managed.yaml", "etc"}) {
    chmod((root_ / name).c_str(), 0775);
    EXPECT_THAT(LoadError(), HasSubstr(root_ / name + " is writable by others"));
    chmod((root_ / name).c_str(), 0755);
  }
  PolicyStore as_another(root_ / "home", audit_, {root_ / "etc", getuid() + 1});
  EXPECT_THAT(ErrorOf([&] { as_another.Load({}, ""); }), HasSubstr("not owned by root"));
  std::filesystem::rename(root_ / "etc/managed.yaml", root_ / "etc/real");
  std::filesystem::create_symlink("real", root_ / "etc/managed.yaml");
  EXPECT_THAT(LoadError(), HasSubstr("is a link"));
}

TEST_F(StoreTest, ARegoFileGetsANoticeAndABrokenPackAnError) {
  root_.Write("home/.agentjail/rules/mine.rego", "package agentjail");
  EXPECT_THAT(Load()->notices, ElementsAre(HasSubstr("mine.rego: Rego is not evaluated")));
  root_.Write("home/.agentjail/rules/mine.yaml", "rules: [");
  EXPECT_THAT(LoadError(), HasSubstr("rules/mine.yaml:"));
}

// The fixture is never made again: every later version must read it as it is.
TEST(TrustFormat, OpensTheFirstVersionAndRefusesANewerOne) {
  EXPECT_EQ(ParseTrustRecords(ReadFixture("trust-v1.json"), "trust.json"),
            TrustRecords({{"/home/dev/shop/.agentjail/policy.yaml", ContentHash("")}}));
  EXPECT_THAT(ErrorOf([] { ParseTrustRecords(R"({"version": 2})", "trust.json"); }),
              HasSubstr("newer"));
}

}  // namespace
}  // namespace agentjail
