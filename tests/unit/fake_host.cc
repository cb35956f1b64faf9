#include "tests/unit/fake_host.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace agentjail {

FakeHost& FakeHost::AddDirectory(const std::string& path) {
  return Add(path, NodeKind::kDirectory);
}

FakeHost& FakeHost::AddFile(const std::string& path, std::string content) {
  return Add(path, NodeKind::kFile, std::move(content));
}

FakeHost& FakeHost::AddLink(const std::string& path, std::string target) {
  return Add(path, NodeKind::kSymlink, std::move(target));
}

FakeHost& FakeHost::Add(const std::string& path, NodeKind kind, std::string content) {
  if (const std::string parent(ParentOf(path)); !items_.contains(parent)) AddDirectory(parent);
  items_.insert_or_assign(path, Item{kind, std::move(content)});
  return *this;
}

Node FakeHost::Stat(const std::string& path) const {
  const auto found = items_.find(path);
  if (found == items_.end()) return {};
  return {.kind = found->second.kind, .owner = kUid, .mode = 0755};
}

std::string FakeHost::LinkTarget(const std::string& path) const { return items_.at(path).content; }

std::vector<DirectoryEntry> FakeHost::List(const std::string& directory, size_t limit) const {
  std::vector<DirectoryEntry> entries;
  for (const auto& [path, item] : items_) {
    if (path == "/" || ParentOf(path) != directory || entries.size() == limit) continue;
    entries.push_back({std::string(BaseName(path)), item.kind});
  }
  return entries;
}

std::optional<std::string> FakeHost::Read(const std::string& path, size_t limit) const {
  const ResolvedPath resolved = ResolvePath(*this, path);
  if (resolved.kind != NodeKind::kFile) return std::nullopt;
  const std::string& content = items_.at(resolved.path).content;
  return content.size() <= limit ? std::optional(content) : std::nullopt;
}

NameMatches FakeHost::Find(const NameSearch& search) const {
  NameMatches matches;
  for (const auto& item : items_) {
    const std::string& path = item.first;
    const auto fits = [&](const std::string& glob) { return GlobMatch(glob, BaseName(path)); };
    if (Contains(search.root, path) && std::ranges::any_of(search.names, fits)) {
      matches.paths.push_back(path);
    }
  }
  return matches;
}

}  // namespace agentjail
