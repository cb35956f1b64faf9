#include <gtest/gtest.h>

#include "base/error.h"
#include "base/files.h"
#include "tests/unit/seatbelt/mac.h"

namespace agentjail {
namespace {

using sbpl::Evaluator;

// AGENTJAIL_UPDATE_GOLDEN=1 writes the files anew.
void ExpectGolden(const std::string& name, const SeatbeltProfile& profile) {
  const std::string path = GOLDEN_DIRECTORY "/" + name + ".sb";
  const std::string text = DescribeSeatbeltProfile(name, profile);
  if (std::getenv("AGENTJAIL_UPDATE_GOLDEN") != nullptr) WriteFileAtomically(path, text, 0644);
  EXPECT_EQ(ReadFile(path, 1 << 20).value_or(""), text)
      << "If the change is meant, run this test with AGENTJAIL_UPDATE_GOLDEN=1";
}

v1::Permissions Flags(bool write, bool net) {
  v1::Permissions permissions;
  permissions.set_write(write);
  permissions.set_net(net);
  return permissions;
}

bool Reaches(const Evaluator& profile, const char* host, int port) {
  return profile.Allows("network-outbound", {.host = host, .port = port});
}

bool Connects(const Evaluator& profile, const std::string& socket) {
  return profile.Allows("network-outbound", {.socket = socket});
}

constexpr char kResolver[] = "/private/var/run/mDNSResponder";

TEST(SeatbeltGolden, Shield) { ExpectGolden("shield", Mac().Shield()); }
TEST(SeatbeltGolden, Permish) { ExpectGolden("permish", Mac().Permish({})); }
TEST(SeatbeltGolden, PermishWithWriteAndNetInAnOddDirectory) {
  ExpectGolden("permish-write-net",
               Mac("/Users/dev", "caf\u00e9 \"x\"\n").Permish(Flags(true, true)));
}

TEST(SeatbeltShield, KeepsTheDenyListsAndTheTrustStores) {
  Mac mac;
  const Evaluator profile(mac.Shield());
  const auto expect = [&](Access access, std::initializer_list<const char*> paths) {
    for (const char* path : paths) {
      const std::string whole = path[0] == '/' ? path : std::string("/Users/dev/") + path;
      EXPECT_EQ(mac.AccessBy(profile, whole), access) << path;
    }
  };
  expect(Access::kNone, {".ssh/id_rsa", ".aws/credentials", ".gnupg/x", ".docker/config.json",
                         ".kube/config", "Library/Keychains/login.keychain-db", "Library/Cookies/x",
                         ".agentjail/control.token", ".config/gh/hosts.yml", ".npmrc", ".pypirc",
                         ".git-credentials", ".netrc", "old/id_ed25519", "/Users/other/notes",
                         "/Volumes/Backup/notes", "/System/Volumes/Data/Users/dev/.zshrc"});
  expect(Access::kRead, {"Desktop/a",
                         "Downloads/a",
                         ".zshrc",
                         ".cargo/bin/cargo",
                         "Library/LaunchAgents/x.plist",
                         "/etc/ssl/cert.pem",
                         "/var/db/x",
                         "/Library/Keychains/System.keychain",
                         "/System/Library/Keychains/SystemRootCertificates.keychain",
                         "shop/.git/config",
                         "shop/.git/hooks/pre-commit",
                         "shop/.git/commondir",
                         "shop/.mcp.json",
                         "shop/.env",
                         "shop/src/.env.local",
                         "shop/new.pem",
                         "shop/new.key",
                         "shop/id_rsa",
                         "shop/credentials",
                         "shop/.netrc",
                         "/var/folders/zz/user/T/xcrun_db"});
  expect(Access::kWrite,
         {"shop/src/main.c", "shop/.git/HEAD", "shop/.env.example", "shop/test/server.pem",
          "shop/node_modules/x/test.pem", "shop/monkey", "/tmp/x", "/var/folders/zz/user/T/x"});
}

TEST(SeatbeltShield, ALaunchInHomeWritesNoneOfItsFolders) {
  Mac mac;
  mac.spec.project = mac.spec.directory = mac.spec.home;
  const Evaluator profile(mac.Shield());
  for (const std::string folder : {"shop", "Library", "Desktop", "Downloads"}) {
    EXPECT_EQ(mac.AccessBy(profile, "/Users/dev/" + folder + "/x"), Access::kRead) << folder;
  }
}

TEST(SeatbeltShield, AProjectMayLieOnTheDesktopButNotInTheSystem) {
  Mac mac("/Users/dev", "Desktop/shop");
  EXPECT_EQ(mac.AccessBy(Evaluator(mac.Shield()), "/Users/dev/Desktop/shop/x"), Access::kWrite);
  mac.spec.project = mac.spec.directory = "/Library";
  EXPECT_EQ(mac.AccessBy(Evaluator(mac.Shield()), "/Library/x"), Access::kRead);
}

TEST(SeatbeltShield, NothingAboveAProtectedPathCanBeMoved) {
  Mac mac;
  mac.host.AddFile("/Users/dev/shop/a/b/.env");
  const Evaluator profile(mac.Shield());
  const auto allows = [&](const char* operation, const std::string& name, const char* vnode) {
    return profile.Allows(operation, {.path = mac.spec.project + name, .vnode = vnode});
  };
  for (const char* name : {"", "/.git", "/.git/hooks", "/a", "/a/b"}) {
    EXPECT_FALSE(allows("file-write-unlink", name, "DIRECTORY")) << name;
  }
  EXPECT_TRUE(allows("file-write-unlink", "/src", "DIRECTORY"));
  EXPECT_TRUE(allows("file-write-create", "/.github", "DIRECTORY"));
  EXPECT_FALSE(allows("file-write-create", "/.github", "SYMLINK"));
}

TEST(SeatbeltShield, TrafficLeavesOnlyThroughTheDaemon) {
  Mac mac;
  mac.policy.network.outbound = NetworkPolicy::Outbound::kOpen;
  mac.policy.network.host_ports = {5432};
  mac.host.Add("/private/tmp/db.sock", NodeKind::kSocket);
  mac.policy.file.sockets = {{"/tmp/db.sock"}};
  const Evaluator profile(mac.Shield());
  for (const int port : {50001, 50002, 5432}) EXPECT_TRUE(Reaches(profile, "localhost", port));
  EXPECT_FALSE(Reaches(profile, "localhost", 22));
  for (const int port : {53, 443, 50001}) EXPECT_FALSE(Reaches(profile, "elsewhere", port));
  EXPECT_TRUE(Connects(profile, mac.spec.inside_directory + "/agent.sock"));
  EXPECT_TRUE(Connects(profile, "/private/tmp/db.sock"));
  for (const char* socket : {kResolver, "/Users/dev/.agentjail/control.sock",
                             "/private/tmp/com.apple.launchd.x/Listeners"}) {
    EXPECT_FALSE(Connects(profile, socket)) << socket;
  }
}

TEST(SeatbeltShield, TheKeychainOpensOnlyWhenThePolicySaysSo) {
  for (const bool open : {false, true}) {
    Mac mac;
    mac.policy.credentials.keychain = open;
    const Evaluator profile(mac.Shield());
    EXPECT_EQ(profile.Allows("mach-lookup", {.name = "com.apple.SecurityServer"}), open);
    EXPECT_EQ(mac.AccessBy(profile, "/Users/dev/Library/Keychains/x") != Access::kNone, open);
    EXPECT_TRUE(profile.Allows("mach-lookup", {.name = "com.apple.trustd.agent"}));
    EXPECT_FALSE(
        Evaluator(mac.Permish({})).Allows("mach-lookup", {.name = "com.apple.SecurityServer"}));
  }
}

TEST(SeatbeltShield, OtherProcessesAndTerminalsAreOutOfReach) {
  const Evaluator profile(Mac().Shield());
  for (const char* operation : {"signal", "process-info-pidinfo"}) {
    EXPECT_TRUE(profile.Allows(operation, {.same_sandbox = true}));
    EXPECT_FALSE(profile.Allows(operation, {}));
  }
  EXPECT_FALSE(profile.Allows("sysctl-read", {.name = "kern.procargs2"}));
  EXPECT_FALSE(profile.Allows("mach-lookup", {.name = "com.apple.coreservices.launchservicesd"}));
  EXPECT_TRUE(profile.Allows("file-ioctl", {.path = "/dev/ttys003"}));
  EXPECT_FALSE(profile.Allows("file-ioctl", {.path = "/dev/ttys003", .name = "2147578994"}));
  EXPECT_FALSE(profile.Allows("file-read-data", {.path = "/dev/ttys004"}));
  EXPECT_TRUE(profile.Allows("file-read-data", {.path = "/dev/ttys004", .own_terminal = true}));
}

TEST(SeatbeltShield, AProfileTooLongForACommandLineIsRefused) {
  Mac mac;
  for (int i = 0; i < 1900; ++i)
    mac.host.AddFile("/Volumes/" + std::to_string(i) + std::string(250, 'x'));
  mac.policy.file.deny = {{"/Volumes/*"}};
  EXPECT_THROW(mac.Shield(), UserError);
}

TEST(SeatbeltPermish, ReachesOnlyLocalhostWithoutNet) {
  for (const bool net : {false, true}) {
    const Evaluator profile(Mac().Permish(Flags(false, net)));
    EXPECT_TRUE(Reaches(profile, "localhost", 8000));
    EXPECT_TRUE(profile.Allows("network-bind", {.host = "localhost", .port = 8000}));
    EXPECT_EQ(Reaches(profile, "elsewhere", 443), net);
    EXPECT_EQ(Connects(profile, kResolver), net);
  }
}

TEST(SeatbeltPermish, WriteAnyReachesNeitherTheDaemonNorTheResolver) {
  v1::Permissions everything = Flags(true, false);
  everything.set_read_any(true);
  everything.set_write_any(true);
  Mac mac;
  const Evaluator profile(mac.Permish(everything));
  EXPECT_EQ(mac.AccessBy(profile, "/Volumes/Backup/notes"), Access::kWrite);
  EXPECT_EQ(mac.AccessBy(profile, "/Users/dev/.agentjail/control.token"), Access::kNone);
  EXPECT_FALSE(Connects(profile, "/Users/dev/.agentjail/control.sock"));
  EXPECT_FALSE(Connects(profile, kResolver));
}

TEST(SeatbeltPermish, WritesTheWorkspaceButNotItsRepository) {
  for (const bool write : {false, true}) {
    Mac mac;
    const Evaluator profile(mac.Permish(Flags(write, false)));
    EXPECT_EQ(mac.AccessBy(profile, "/Users/dev/shop/x"), write ? Access::kWrite : Access::kRead);
    EXPECT_EQ(mac.AccessBy(profile, "/Users/dev/shop/.git/HEAD"), Access::kRead);
    EXPECT_EQ(mac.AccessBy(profile, "/Users/dev/Desktop/a"), Access::kNone);
  }
}

}  // namespace
}  // namespace agentjail
