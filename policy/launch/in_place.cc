#include "policy/launch/in_place.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/path.h"
#include "base/state.h"
#include "base/supervision.h"
#include "base/text.h"
#include "policy/files/device_paths.h"
#include "proto/spec.pb.h"

namespace agentjail {
namespace {

// How a tool is told where its settings file is.
struct MovableFile {
  std::string_view ending;
  const char* variable;
  std::string_view option = {};  // If set, the variable holds options, and this one is added.
};

constexpr MovableFile kMovableFiles[] = {
    {"/.npmrc", "NPM_CONFIG_USERCONFIG"},
    {"/pip.conf", "PIP_CONFIG_FILE"},
    {"/uv.toml", "UV_CONFIG_FILE"},
    {"/go/env", "GOENV"},
    {"/.netrc", "NETRC"},
    {"/.m2/settings.xml", "MAVEN_ARGS", "--settings="},
    {"/dev/agentjail/cacerts", "JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStore="}};

class StandInMover {
 public:
  explicit StandInMover(Spec& spec) : spec_(spec) {
    moves_[kInsideDirectory] = spec.inside_directory;
    for (const PathRule& rule : spec.requested_paths) {
      if (rule.backing == Backing::kOtherPath) moves_[rule.path] = rule.content;
    }
  }

  void Move() {
    for (auto& [name, value] : spec_.environment) {
      if (value.find(kInsideDirectory) != value.npos) value = MovedInList(value);
    }
    for (Listener& listener : spec_.listeners) listener.address = Moved(listener.address);
    for (PathRule& rule : std::exchange(spec_.requested_paths, {})) {
      if (rule.backing == Backing::kOtherPath) {
        MoveDirectory(std::move(rule));
      } else if (rule.backing == Backing::kText) {
        MoveText(std::move(rule));
      } else {
        spec_.requested_paths.push_back(std::move(rule));
      }
    }
  }

 private:
  std::string Moved(const std::string& path) const {
    for (auto move = moves_.rbegin(); move != moves_.rend(); ++move) {  // Deepest first.
      if (Contains(move->first, path)) return move->second + path.substr(move->first.size());
    }
    return path;
  }

  std::string MovedInList(std::string_view list) const {
    std::vector<std::string> paths;
    for (const std::string_view path : Split(list, ':')) {
      paths.emplace_back(Contains(kInsideDirectory, path) ? Moved(std::string(path)) : path);
    }
    return Join(paths, ":");
  }

  void MoveDirectory(PathRule rule) {
    if (rule.path_class == PathClass::kAgentState) {
      // The real one is in view now, and may lie somewhere writable.
      spec_.requested_paths.push_back({.path = rule.path,
                                       .access = Access::kRead,
                                       .path_class = PathClass::kAgentSettings,
                                       .limit_only = true});
    }
    rule.path = rule.content;
    spec_.requested_paths.push_back(std::move(rule));
  }

  // Returns whether any tool will look there.
  bool PointAt(const std::string& original, const std::string& moved) {
    bool pointed = false;
    for (auto& [name, value] : spec_.environment) {
      if (value != original) continue;
      value = moved;
      pointed = true;
    }
    for (const auto& [ending, variable, option] : kMovableFiles) {
      if (!original.ends_with(ending)) continue;
      // Options are split at spaces. The JVM takes quotes, and Maven does not.
      const bool splits = !option.empty() && moved.find(' ') != moved.npos;
      if (splits && variable == std::string_view("MAVEN_ARGS")) continue;
      std::string& value = spec_.environment[variable];
      if (option.empty()) value.clear();
      value.append(value.empty() ? "" : " ").append(option);
      value.append(splits ? ShellQuote(moved) : moved);
      pointed = true;
    }
    return pointed;
  }

  void MoveText(PathRule rule) {
    const std::string original = std::exchange(rule.path, Moved(rule.path));
    if (rule.path != original || Contains(spec_.inside_directory, original)) {
      PointAt(original, rule.path);
      return spec_.requested_paths.push_back(std::move(rule));
    }
    if (rule.path_class == PathClass::kTrigger) {  // ssh's settings, which hold no key.
      rule.backing = Backing::kHost;
      return spec_.requested_paths.push_back(std::move(rule));
    }
    // The system's certificates stay as they are; the sandbox's own are named by variables.
    if (rule.source == kTrustSource) return;

    // The real file holds what this one leaves out.
    spec_.requested_paths.push_back({.path = original, .path_class = PathClass::kSecret});
    rule.path = JoinPath(spec_.inside_directory,
                         std::to_string(++copies_) + "/" + std::string(BaseName(original)));
    if (PointAt(original, rule.path)) {
      spec_.requested_paths.push_back(std::move(rule));
    } else if (!rule.content.empty()) {
      spec_.notices.push_back(AbbreviateHome(original, spec_.home) +
                              " is hidden, and this tier cannot show a copy in its place");
    }
  }

  Spec& spec_;
  std::map<std::string, std::string> moves_;
  int copies_ = 0;
};

void AddRule(v1::Confinement& confinement, std::string_view path, Access access,
             bool connect = false) {
  v1::LandlockGrant& grant = *confinement.add_grants();
  grant.set_path(std::string(path));
  grant.set_read(access != Access::kNone);
  grant.set_write(access == Access::kWrite);
  grant.set_connect(connect);
}

void AddKernelRules(const Spec& spec, v1::Confinement& confinement) {
  // Among the devices are the user's other terminals.
  if (spec.files.Governing("/").access != Access::kNone)
    AddRule(confinement, "/dev", Access::kNone);
  for (const std::string_view device : kHarmlessDevices) {
    AddRule(confinement, device, Access::kWrite);
  }
  for (const char* device : {"/dev/ptmx", "/dev/pts/ptmx"}) {
    AddRule(confinement, device, Access::kWrite);
  }
  if (!spec.terminal.empty()) AddRule(confinement, spec.terminal, Access::kWrite);
  AddRule(confinement, "/dev/shm", Access::kWrite);
  if (!spec.permissions.empty()) confinement.mutable_grants()->rbegin()->set_read(false);
  // Root can change the kernel's settings there with no capability.
  AddRule(confinement, "/proc", spec.uid == 0 ? Access::kRead : Access::kWrite);
  if (spec.files.Governing("/sys").access == Access::kWrite) {
    AddRule(confinement, "/sys", Access::kRead);
  }
}

}  // namespace

void MoveStandIns(Spec& spec) { StandInMover(spec).Move(); }

void DescribeSupervision(const Spec& spec, v1::Confinement& confinement) {
  AddKernelRules(spec, confinement);
  for (const auto& [path, rule] : spec.files.all()) {
    if (rule.backing == Backing::kHost || rule.kind != NodeKind::kSymlink) {
      AddRule(confinement, path, rule.access, rule.connect);
    }
  }
  for (const auto& [path, link] : spec.files.links()) {
    if (link.pinned && spec.files.Governing(path).access == Access::kWrite) {
      AddRule(confinement, path, Access::kRead);
    }
  }
  v1::Supervision& supervision = *confinement.mutable_supervision();
  supervision.set_host_network(!spec.supervised);
  supervision.set_inside_directory(spec.inside_directory);
  for (const Listener& listener : spec.listeners) {
    if (listener.kind == Listener::Kind::kTcp && listener.name != kSupervisorListener) {
      supervision.add_relay_ports(listener.port);
    }
  }
}

const PathRule* SecretAmongWritable(const FileRules& files, std::string_view beneath) {
  for (const auto& [path, rule] : files.all()) {
    if (rule.access != Access::kNone || !Contains(beneath, path)) continue;
    for (std::string_view above = path; above.size() > 1;) {
      above = ParentOf(above);
      if (files.Governing(above).access == Access::kWrite) return &rule;
    }
  }
  return nullptr;
}

}  // namespace agentjail
