#pragma once

#include <set>

#include "policy/files/judge_path.h"
#include "policy/files/permish.h"
#include "policy/files/resolve.h"
#include "proto/launch.pb.h"
#include "tests/unit/fake_host.h"
#include "tests/unit/seatbelt/evaluator.h"

namespace agentjail {

class TrackingHost : public FakeHost {
 public:
  NameMatches Find(const NameSearch& search) const override {
    NameMatches matches = FakeHost::Find(search);
    std::erase_if(matches.paths, [&](const std::string& path) {
      return search.untracked_only && tracked.contains(path);
    });
    return matches;
  }

  std::set<std::string> tracked;
};

// A small Mac in memory, and a launch on it.
struct Mac {
  static constexpr char kTemporary[] = "/private/var/folders/zz/user/T";

  explicit Mac(const std::string& home = "/Users/dev", const std::string& name = "shop") {
    spec.home = home;
    spec.state_directory = home + "/.agentjail";
    spec.directory = spec.project = home + "/" + name;
    for (const char* link : {"etc", "tmp", "var"}) {
      host.AddDirectory(std::string("/private/") + link);
      host.AddLink(std::string("/") + link, std::string("private/") + link);
    }
    for (const char* file :
         {"/bin/sh", "/usr/bin/git", "/opt/homebrew/bin/agentjail", "/private/etc/ssl/cert.pem",
          "/System/Library/Keychains/SystemRootCertificates.keychain",
          "/Library/Keychains/System.keychain", "/Volumes/Backup/notes", "/Users/other/notes"}) {
      host.AddFile(file);
    }
    for (const char* file :
         {".ssh/id_rsa", ".aws/credentials", ".agentjail/control.token", ".zshrc",
          "Library/Keychains/login.keychain-db", "Desktop/a", "Downloads/a"}) {
      host.AddFile(home + "/" + file);
    }
    for (const char* file : {".git/config", ".git/HEAD", ".env", "src/main.c", "test/server.pem"}) {
      host.AddFile(spec.project + "/" + file);
    }
    host.AddDirectory(spec.project + "/.git/hooks").AddDirectory(kTemporary);
    host.tracked = {spec.project + "/test/server.pem"};
  }

  SeatbeltProfile Shield() {
    Reset();
    spec.proxy_only = true;
    spec.listeners = {{"proxy", Listener::Kind::kTcp, "127.0.0.1", 50001},
                      {"gateway", Listener::Kind::kTcp, "127.0.0.1", 50002},
                      {"agent", Listener::Kind::kUnix, spec.inside_directory + "/agent.sock"}};
    ResolveFiles(spec, host);
    return MakeSeatbeltProfile(spec);
  }

  SeatbeltProfile Permish(const v1::Permissions& permissions) {
    Reset();
    spec.permissions = "test";
    spec.proxy_only = !permissions.net();
    spec.listeners.clear();
    ResolvePermishFiles(spec, host, permissions, nullptr);
    return MakeSeatbeltProfile(spec);
  }

  // As the kernel would go about it: each link on the way must be readable.
  bool ProfileAllows(const sbpl::Evaluator& profile, const std::string& path, Access wanted) const {
    const ResolvedPath target = ResolvePath(host, path);
    for (const std::string& link : target.links) {
      if (!profile.Allows("file-read-metadata", {.path = link, .vnode = "SYMLINK"})) return false;
    }
    const char* operation = wanted == Access::kRead            ? "file-read-data"
                            : target.kind == NodeKind::kAbsent ? "file-write-create"
                                                               : "file-write-data";
    const char* vnode = target.kind == NodeKind::kDirectory ? "DIRECTORY" : "REGULAR-FILE";
    return profile.Allows(operation, {.path = target.path, .vnode = vnode});
  }

  Access AccessBy(const sbpl::Evaluator& profile, const std::string& path) const {
    if (ProfileAllows(profile, path, Access::kWrite)) return Access::kWrite;
    return ProfileAllows(profile, path, Access::kRead) ? Access::kRead : Access::kNone;
  }

  TrackingHost host;
  Policy policy;
  Spec spec{.id = "0123456789ab", .tier = Tier::kSeatbelt, .uid = FakeHost::kUid};

 private:
  void Reset() {
    spec.macos = true;
    spec.private_network = false;
    spec.terminal = "/dev/ttys003";
    spec.program_directory = "/opt/homebrew/bin";
    spec.user_temporary_directory = kTemporary;
    spec.inside_directory = spec.state_directory + "/run/" + spec.id + "/inside";
    spec.policy = std::make_shared<Policy>(policy);
    spec.files = {};
  }
};

}  // namespace agentjail
