#include "policy/rules/places.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/path.h"
#include "base/text.h"

namespace agentjail::rules {
namespace {

constexpr size_t kLongestRealPath = 4096;

struct Component {
  std::string_view text;
  bool glob;
};

bool HasWildcard(std::string_view text) {
  constexpr size_t kLongestName = 255;
  return text.size() <= kLongestName &&
         std::ranges::any_of(text, [](char c) { return c == '*' || c == '?' || c == '['; });
}

// Either side may be a glob. As in the shell, a path's wildcard does not match a leading dot.
bool Overlaps(std::string_view pattern, const Component& component) {
  if (GlobMatch(pattern, component.text)) return true;
  return component.glob && pattern.starts_with('.') == component.text.starts_with('.') &&
         GlobMatch(component.text, pattern);
}

size_t Depth(std::string_view path) { return path == "/" ? 0 : std::ranges::count(path, '/'); }

// Tells which places one normal path is in.
class Surveyor {
 public:
  Surveyor(const Spec& spec, std::string_view path) : spec_(spec), path_(path) {
    for (const std::string_view text : Split(path, '/')) {
      if (!text.empty()) components_.push_back({text, HasWildcard(text)});
    }
    if (spec.project != "/" && Contains(spec.project, path)) project_depth_ = Depth(spec.project);
    if (Contains(spec.home, path)) {
      home_depth_ = Depth(spec.home);
    } else if (!project_depth_ && Contains("/root", path)) {
      home_depth_ = 1;
    } else if (!project_depth_ && (path.starts_with("/home/") || path.starts_with("/Users/"))) {
      home_depth_ = 2;  // Someone else's.
    }
  }

  void Survey(const std::vector<Place>& places, Location& location) const {
    for (size_t i = 0; i < places.size(); ++i) {
      const Place& place = places[i];
      const PlaceSet bit = PlaceSet{1} << i;
      bool inside = HasName(place);
      for (const Place::Tree& tree : place.trees) {
        const Relation relation = Relate(tree);
        inside |= relation == Relation::kInside;
        if (relation == Relation::kAbove) location.holding |= bit;
      }
      if (inside && !IsExcepted(place)) location.in |= bit;
    }
  }

  PlaceSet Region() const {
    if (project_depth_) return IsAllOf(*project_depth_) ? kProjectRoot : kProject;
    if (Contains(spec_.home, path_) || Contains(path_, spec_.home) ||
        Contains(path_, spec_.project)) {
      return kOutside;
    }
    const std::string_view own = Lookup(spec_.launch_environment, "TMPDIR");
    const auto beneath = [&](std::string_view root) {
      return root.size() > 1 && Contains(root, path_) && path_.size() > root.size();
    };
    return beneath("/tmp") || beneath("/dev/shm") || beneath(own) ? kTemporary : kOutside;
  }

 private:
  enum class Relation { kApart, kInside, kAbove };

  // The directory at `depth` itself, or a glob for everything in it.
  bool IsAllOf(size_t depth) const {
    return std::ranges::all_of(std::span(components_).subspan(depth), [](const Component& one) {
      return one.text == "*" || one.text == "**" || one.text == "*.*" || one.text == "?*";
    });
  }

  Relation Relate(const Place::Tree& tree) const {
    std::optional<size_t> depth = 0;
    if (tree.anchor == Place::Anchor::kProject) depth = project_depth_;
    if (tree.anchor == Place::Anchor::kHome) {
      if (!home_depth_ && Contains(path_, spec_.home)) return Relation::kAbove;
      depth = home_depth_;
    }
    if (!depth) return Relation::kApart;
    // A project or a home that lies in a place, as /etc/nixos does, is not part of it.
    const size_t end = *depth + tree.components.size();
    if (tree.anchor != Place::Anchor::kProject && project_depth_ && end <= *project_depth_) {
      return Relation::kApart;
    }
    if (tree.anchor == Place::Anchor::kRoot && Contains(spec_.home, path_) && end <= home_depth_) {
      return Relation::kApart;
    }
    for (size_t i = *depth; i < end; ++i) {
      if (i == components_.size()) {
        return tree.anchor == Place::Anchor::kRoot ? Relation::kApart : Relation::kAbove;
      }
      // "*/package.json" is not after "secrets/package.json".
      Component component = components_[i];
      component.glob &= i > *depth || !component.text.starts_with('*');
      if (!Overlaps(tree.components[i - *depth], component)) return Relation::kApart;
    }
    return Relation::kInside;
  }

  bool HasName(const Place& place) const {
    if (components_.empty()) return false;
    // ".env*" is after a secret; "*.json" is not, though it might match one.
    const Component name{components_.back().text,
                         components_.back().glob && !components_.back().text.starts_with('*')};
    return std::ranges::any_of(place.names, [&](const auto& one) { return Overlaps(one, name); });
  }

  bool IsExcepted(const Place& place) const {
    const auto below_project = std::span(components_).subspan(project_depth_.value_or(0));
    return MatchesAny(place.except_names, BaseName(path_)) ||
           std::ranges::any_of(below_project, [&](const Component& one) {
             return MatchesAny(place.except_under, one.text);
           });
  }

  const Spec& spec_;
  std::string_view path_;
  std::vector<Component> components_;
  std::optional<size_t> project_depth_;
  std::optional<size_t> home_depth_;
};

std::string Canonical(const Host& host, std::string_view path, bool follow) {
  std::string normal = NormalizePath(path);
  // /dev/stdout and /proc/self would lead to the daemon's own files.
  if (path.size() > kLongestRealPath || Contains("/dev", normal) || Contains("/proc", normal)) {
    return normal;
  }
  const std::string_view name = BaseName(path);
  if (follow || name.empty() || name == "." || name == "..") return ResolvePath(host, path).path;
  return JoinPath(ResolvePath(host, ParentOf(path)).path, name);
}

void ApplySpec(const std::vector<Place>& places, const Spec& spec, Location& location) {
  const PathRule& rule = spec.files.Governing(location.path);
  // Without mounts, the sandbox's caches, temporary files and agent state lie among our files.
  if (ConfinedInPlace(spec.tier) && rule.access != Access::kNone &&
      (rule.backing != Backing::kHost || rule.path_class == PathClass::kAgentState ||
       rule.path_class == PathClass::kAgentSettings)) {
    location.in &= ~kOwnFiles;
    if (rule.path_class == PathClass::kTemporary && location.path != rule.path) {
      location.in = (location.in & ~kOutside) | kTemporary;
    }
  }
  if (rule.path_class == PathClass::kSecret && rule.access == Access::kNone) {
    location.in |= kCredential;
  } else if (rule.path_class == PathClass::kSelf) {
    location.in |= kOwnFiles;
  } else if (rule.path_class == PathClass::kTrigger ||
             rule.path_class == PathClass::kAgentSettings) {
    location.in |= kTrigger;
  } else if (rule.path_class == PathClass::kPolicy && rule.access != Access::kNone &&
             !rule.limit_only) {
    // A grant opens a secret only if it names one: granting ~ does not open ~/.ssh.
    Location grant;
    Surveyor(spec, rule.path).Survey(places, grant);
    location.in &= ~(grant.in & (kCredential | kSecretName));
    if (rule.access == Access::kWrite && location.path != rule.path) location.in &= ~kOutside;
  }
}

}  // namespace

std::vector<Place> KnownPlaces() {
  return {{"project"},     {"project-root"}, {"temporary"}, {"outside"}, {"credential"},
          {"secret-name"}, {"public"},       {"agentjail"}, {"trigger"}};
}

Location Locate(const std::vector<Place>& places, const Spec& spec, const Host& host,
                std::string_view path, bool follow) {
  Location location{.path = Canonical(host, path, follow)};
  const Surveyor surveyor(spec, location.path);
  location.in = surveyor.Region();
  surveyor.Survey(places, location);
  // ~/.bashrc is a start-up file even when it is a link into a dotfiles repository.
  if (const std::string written = NormalizePath(path); written != location.path) {
    Surveyor(spec, written).Survey(places, location);
  }
  ApplySpec(places, spec, location);
  return location;
}

}  // namespace agentjail::rules
