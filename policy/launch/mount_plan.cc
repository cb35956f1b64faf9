#include "policy/launch/mount_plan.h"

#include <algorithm>

#include "base/path.h"
#include "policy/launch/mirrors.h"
#include "policy/launch/step_list.h"

namespace agentjail {
namespace {

constexpr uint32_t kOpenMode = 0755;
constexpr uint32_t kPassageMode = 0555;  // Leads to granted paths, and shows nothing else.
constexpr uint32_t kMaskMode = 0111;
constexpr size_t kMaxNamedNeighbours = 128;

// What the sandbox sees at a directory, and so beneath it until a deeper view.
struct View {
  enum Kind { kHost, kPrivateCopy, kTmpfs, kNothing } kind;
  Access access = Access::kNone;
  std::string source;         // The host's directory, for the first two kinds.
  uint32_t mode = kOpenMode;  // Of the directories made in it.
};

// Something that must be at a path: a rule's object, a link, or an entry of a mirror.
struct Item {
  const PathRule* rule = nullptr;
  std::string link_target;
  NodeKind kind = NodeKind::kAbsent;
};

class Planner {
 public:
  Planner(const Spec& spec, const FileRules& files, const Host& host)
      : spec_(spec), files_(files), host_(host), mirrors_(ChooseMirrors(spec, files, host)) {}

  MountPlan Run() && {
    CollectItems();
    PlaceRoot();
    for (const auto& [path, item] : items_) {
      if (path != "/") Place(path, item);
    }
    NameNeighbours();
    PinLinks();
    for (const std::string& path : pins_) steps_.Add(v1::MountStep::PIN, path);
    return std::move(plan_);
  }

 private:
  using Views = std::map<std::string, View, std::less<>>;
  using PlacedView = Views::value_type;

  void CollectItems() {
    for (const auto& [path, rule] : files_.all()) items_[path] = {.rule = &rule, .kind = rule.kind};
    for (const auto& [path, link] : files_.links()) {
      if (link.shown) items_.try_emplace(path, Item{nullptr, link.target, NodeKind::kSymlink});
    }
    for (const auto& [directory, entries] : mirrors_) {
      items_.try_emplace(directory, Item{.kind = NodeKind::kDirectory});
      for (const DirectoryEntry& entry : entries) {
        const std::string path = JoinPath(directory, entry.name);
        if (entry.kind == NodeKind::kSymlink) {
          items_.try_emplace(path, Item{nullptr, host_.LinkTarget(path), entry.kind});
        } else if (entry.kind == NodeKind::kFile || entry.kind == NodeKind::kDirectory) {
          items_.try_emplace(path, Item{.kind = entry.kind});
        }
      }
    }
  }

  void PlaceRoot() {
    const Access access = files_.Governing("/").access;
    const bool empty = access == Access::kNone && !HidesByLandlock(spec_);
    if (empty) {
      steps_.Tmpfs("/", kPassageMode, /*writable=*/false);
      views_["/"] = {.kind = View::kTmpfs, .mode = kPassageMode};
      passages_.emplace_back("/");
    } else {
      steps_.Bind("/", "/", access == Access::kWrite);
      views_["/"] = {View::kHost, access, "/"};
    }
    steps_.AddKernelDirectories(spec_, empty);
    made_ = {"/dev", "/proc", "/dev/agentjail"};
    views_["/proc"] = views_["/dev/pts"] = {.kind = View::kNothing};
    views_["/dev"] = {.kind = spec_.enclosing.empty() ? View::kTmpfs : View::kNothing};
    views_["/dev/shm"] = {.kind = View::kTmpfs, .access = Access::kWrite};
  }

  const PlacedView& ViewAround(std::string_view path) const {
    for (path = ParentOf(path);; path = ParentOf(path)) {
      if (const auto found = views_.find(path); found != views_.end()) return *found;
    }
  }

  void Place(const std::string& path, const Item& item) {
    const PlacedView& around = ViewAround(path);
    if (around.second.kind == View::kNothing || views_.contains(path)) return;
    const PathRule& rule = item.rule != nullptr ? *item.rule : files_.Governing(path);
    if (!item.link_target.empty()) {
      if (around.second.kind != View::kTmpfs) return;
      MakeParents(around, path);
      steps_.Symlink(path, item.link_target);
      made_.insert(path);
    } else if (rule.access == Access::kNone) {
      PlaceMask(around, path, rule);
    } else if (rule.backing == Backing::kText) {
      PlaceText(around, path, rule);
    } else if (rule.backing == Backing::kEmpty) {
      if (!MakeRoom(around, path, item.kind)) return;
      const bool writable = rule.access == Access::kWrite;
      Complete(steps_.Tmpfs(path, path == "/tmp" ? 01777 : 0700, writable), around);
      views_[path] = {.kind = View::kTmpfs, .access = rule.access};
    } else if (const std::string twin = PathInPrivateDirectory(around, rule); !twin.empty()) {
      MakeParents(around, path);
      steps_.Symlink(path, twin);
      made_.insert(path);
    } else if (mirrors_.contains(path)) {
      PlaceMirror(around, path);
    } else {
      PlaceBind(around, path, item.kind, rule);
    }
  }

  // Where else the sandbox sees this file of an agent's, if it does. It can be replaced there,
  // which a link follows and a bind would not.
  std::string PathInPrivateDirectory(const PlacedView& around, const PathRule& file) const {
    if (around.second.kind != View::kTmpfs || file.backing != Backing::kOtherPath ||
        file.path_class != PathClass::kAgentState || file.kind != NodeKind::kFile) {
      return "";
    }
    for (const auto& [path, rule] : files_.all()) {
      if (rule.backing == Backing::kOtherPath && rule.content == ParentOf(file.content)) {
        return JoinPath(path, BaseName(file.content));
      }
    }
    return "";
  }

  void MakeParents(const PlacedView& around, std::string_view path) {
    const std::string_view parent = ParentOf(path);
    if (parent == around.first || !made_.emplace(parent).second) return;
    MakeParents(around, parent);
    steps_.Add(v1::MountStep::DIRECTORY, parent, around.second.mode)
        .set_optional(around.second.kind == View::kPrivateCopy);
    if (around.second.mode == kPassageMode) passages_.emplace_back(parent);
  }

  // Prepares for a mount at `path`; false if it would take a placeholder on the host.
  bool MakeRoom(const PlacedView& around, const std::string& path, NodeKind kind) {
    const View& view = around.second;
    if (view.kind == View::kHost) {
      plan_.guarded.insert(path);
      if (kind == NodeKind::kAbsent || kind == NodeKind::kSymlink) return false;
    } else {
      MakeParents(around, path);
      made_.insert(path);
    }
    PinParents(around, path);
    return true;
  }

  // The sandbox controls a private copy, and may have put a link where a mount point belongs.
  static void Complete(v1::MountStep& step, const PlacedView& around) {
    step.set_make_mount_point(around.second.kind != View::kHost);
    step.set_optional(around.second.kind == View::kPrivateCopy);
  }

  // A mount point cannot be renamed, but its parent can, which would free the name.
  void PinParents(const PlacedView& around, std::string_view path) {
    const auto& [root, view] = around;
    if (view.access != Access::kWrite || view.kind != View::kHost) return;
    for (path = ParentOf(path); path != root; path = ParentOf(path)) pins_.emplace(path);
  }

  void PinLinks() {
    for (const auto& [path, link] : files_.links()) {
      const PlacedView& around = ViewAround(path);
      if (!link.pinned || around.second.kind != View::kHost) continue;
      if (around.second.access != Access::kWrite) continue;
      PinParents(around, path);
      pins_.insert(path);
      plan_.guarded.insert(path);
    }
  }

  void PlaceMask(const PlacedView& around, const std::string& path, const PathRule& rule) {
    const View& view = around.second;
    const bool in_host = view.kind == View::kHost;
    if (view.kind == View::kPrivateCopy && rule.path_class != PathClass::kPolicy) return;
    if (in_host && view.access == Access::kNone) return;  // Landlock hides it.

    const bool passage = rule.path_class == PathClass::kOutside;
    const bool directory = rule.kind == NodeKind::kDirectory;
    const bool sealed = view.kind == View::kTmpfs && view.access != Access::kWrite;
    if (passage || files_.ShowsBeneath(path)) {
      if (!MakeRoom(around, path, rule.kind)) return;
      const uint32_t mode = passage ? kPassageMode : kMaskMode;
      if (sealed) {
        steps_.Add(v1::MountStep::DIRECTORY, path, mode);
      } else {
        Complete(steps_.Tmpfs(path, mode, /*writable=*/false), around);
      }
      views_[path] = {.kind = View::kTmpfs, .mode = mode};
      return;
    }

    views_[path] = {.kind = View::kNothing};
    // Where nothing is shown, only a sibling of what is shown gets a node that says "denied".
    if (!in_host && (rule.kind == NodeKind::kAbsent || view.mode == kPassageMode)) return;
    if (!MakeRoom(around, path, rule.kind)) return;
    if (sealed) {
      steps_.Add(directory ? v1::MountStep::DIRECTORY : v1::MountStep::FILE, path, 0);
    } else {
      Complete(steps_.BindInside(path, directory ? kDirectoryMask : kFileMask), around);
    }
  }

  void PlaceText(const PlacedView& around, const std::string& path, const PathRule& rule) {
    const std::string text = kTextPrefix + std::to_string(texts_++);
    if (!MakeRoom(around, path, rule.kind)) return;
    if (around.second.kind == View::kTmpfs && around.second.access != Access::kWrite) {
      steps_.File(path, rule.content, 0444);
    } else {
      steps_.File(text, rule.content, 0444);
      Complete(steps_.BindInside(path, text), around);
    }
  }

  // Programs save a dotfile by renaming a new file over it, which no bind allows.
  bool IsSavedByCopy(const PathRule& rule) const {
    return rule.path_class == PathClass::kPolicy && rule.access == Access::kWrite &&
           rule.kind == NodeKind::kFile && ParentOf(rule.path) == spec_.home &&
           BaseName(rule.path).starts_with('.') && mirrors_.contains(spec_.home);
  }

  void PlaceMirror(const PlacedView& around, const std::string& path) {
    if (!MakeRoom(around, path, NodeKind::kDirectory)) return;
    const bool scratch = path == spec_.home && std::ranges::any_of(files_.all(), [&](auto& entry) {
                           return IsSavedByCopy(entry.second);
                         });
    if (!scratch && around.second.kind == View::kTmpfs && around.second.access != Access::kWrite) {
      steps_.Add(v1::MountStep::DIRECTORY, path, kOpenMode);
    } else {
      Complete(steps_.Tmpfs(path, kOpenMode, scratch), around);
    }
    plan_.guarded.erase(path);
    plan_.mirrored.insert(path);
    views_[path] = {.kind = View::kTmpfs, .access = scratch ? Access::kWrite : Access::kRead};
  }

  void PlaceBind(const PlacedView& around, const std::string& path, NodeKind kind,
                 const PathRule& rule) {
    const View& view = around.second;
    const bool private_copy = rule.backing == Backing::kOtherPath;
    const bool writable = rule.access == Access::kWrite;
    if (!private_copy && view.kind == View::kHost && writable == (view.access == Access::kWrite)) {
      if (view.access == Access::kNone) views_[path] = {View::kHost, rule.access, path};
      return;
    }
    const bool restricts = view.kind == View::kHost && !writable;
    if (!private_copy && kind == NodeKind::kAbsent && !restricts) return;
    if (IsSavedByCopy(rule)) {
      steps_.Add(v1::MountStep::COPY, path);
      plan_.copied.insert(path);
      return;
    }
    if (!MakeRoom(around, path, kind)) return;

    const std::string& source = private_copy ? rule.content : path;
    v1::MountStep& step = steps_.Bind(path, source, writable);
    Complete(step, around);
    if (view.kind != View::kHost && !private_copy) {
      step.set_optional(true);
      if (kind != NodeKind::kDirectory) plan_.bound.insert(path);
    }
    views_[path] = {private_copy ? View::kPrivateCopy : View::kHost, rule.access, source};
  }

  // Beside what is granted, "Permission denied" says more than "No such file". A file gets no such
  // node, since tools that search upwards for their settings would stop at it.
  void NameNeighbours() {
    if (!spec_.permissions.empty()) return;
    for (const std::string& passage : passages_) {
      const std::vector<DirectoryEntry> entries = host_.List(passage, kMaxNamedNeighbours + 1);
      if (entries.size() > kMaxNamedNeighbours) continue;
      for (const DirectoryEntry& entry : entries) {
        const std::string path = JoinPath(passage, entry.name);
        if (entry.kind == NodeKind::kDirectory && !made_.contains(path)) {
          steps_.Add(v1::MountStep::DIRECTORY, path, 0);
        }
      }
    }
  }

  const Spec& spec_;
  const FileRules& files_;
  const Host& host_;
  const Mirrors mirrors_;
  MountPlan plan_;
  StepList steps_{plan_.steps};
  std::map<std::string, Item> items_;
  Views views_;
  MountPlan::Paths made_;
  MountPlan::Paths pins_;
  std::vector<std::string> passages_;
  size_t texts_ = 0;
};

}  // namespace

bool HidesByLandlock(const Spec& spec) { return !spec.enclosing.empty() && spec.landlock_abi > 0; }

MountPlan PlanMounts(const Spec& spec, const FileRules& files, const Host& host) {
  return Planner(spec, files, host).Run();
}

}  // namespace agentjail
