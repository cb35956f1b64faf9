#include "daemon/sessions/objects.h"

#include <fcntl.h>
#include <git2/sys/repository.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/host/git_facts.h"
#include "daemon/sessions/tree.h"

namespace agentjail::sessions {
namespace {

// A few small trees that name each other many times can spell out billions of paths.
constexpr size_t kMaxComparedEntries = 4'000'000;
constexpr size_t kMaxComparedPath = 4096;

Id SubtreeId(const Entry& entry) { return S_ISDIR(entry.mode) ? entry.id : ""; }
Entry AsLeaf(const Entry& entry) { return S_ISDIR(entry.mode) ? Entry{} : entry; }

void CompareTrees(const Objects& objects, const Id& before, const Id& after,
                  const std::string& directory, size_t& budget, const Objects::Difference& visit) {
  if (before == after) return;
  std::map<std::string, std::pair<Entry, Entry>> pairs;
  for (auto& [name, entry] : objects.List(before)) pairs[name].first = entry;
  for (auto& [name, entry] : objects.List(after)) pairs[name].second = entry;
  if (budget <= pairs.size() || directory.size() > kMaxComparedPath) {
    throw UserError("a commit of the session has too many or too deep paths; drop it there");
  }
  budget -= pairs.size();
  for (const auto& [name, pair] : pairs) {
    if (pair.first == pair.second) continue;
    const std::string path = Beneath(directory, name);
    if (AsLeaf(pair.first) != AsLeaf(pair.second)) {
      visit(path, AsLeaf(pair.first), AsLeaf(pair.second));
    }
    CompareTrees(objects, SubtreeId(pair.first), SubtreeId(pair.second), path, budget, visit);
  }
}

std::string SerializeTree(const Entries& entries) {
  std::map<std::string, std::string> lines;  // Git sorts a directory as if its name ended in /.
  for (const auto& [name, entry] : entries) {
    char mode[16];
    std::snprintf(mode, sizeof mode, "%o ", entry.InGit().mode);
    lines[S_ISDIR(entry.mode) ? name + "/" : name] = mode + name + '\0' + entry.id;
  }
  std::string text;
  for (const auto& [name, line] : lines) text += line;
  return text;
}

}  // namespace

Objects::Objects(std::string directory) : directory_(std::move(directory)) {
  InitializeGit();
  // All that makes a bare repository. It has no ref and no configuration.
  const std::string objects = JoinPath(directory_, "objects");
  MakeDirectories(objects);
  MakeDirectories(JoinPath(directory_, "refs"));
  const std::string head = JoinPath(directory_, "HEAD");
  WriteAll(Open(head, O_WRONLY | O_CREAT, 0600).get(), "ref: refs/heads/none\n", head);
  CheckGit(git_repository_open_bare(repository_.out(), directory_.c_str()), "open " + directory_);
  CheckGit(git_repository_odb(all_.out(), repository_), "open " + objects);
  CheckGit(git_odb_open(own_.out(), objects.c_str()), "open " + objects);
}

void Objects::AddSource(const std::string& objects_directory) {
  CheckGit(git_odb_add_disk_alternate(all_, objects_directory.c_str()),
           "open " + objects_directory);
}

void Objects::Refresh() { CheckGit(git_odb_refresh(all_), "read the session's git objects"); }

bool Objects::Has(const Id& id) const {
  const git_oid oid = ToOid(id);
  return git_odb_exists_ext(all_, &oid, GIT_ODB_LOOKUP_NO_REFRESH) == 1;
}

std::pair<git_object_t, size_t> Objects::Header(const Id& id) const {
  const git_oid oid = ToOid(id);
  size_t size = 0;
  git_object_t type = GIT_OBJECT_INVALID;
  CheckGit(git_odb_read_header(&size, &type, all_, &oid), "read a git object of the session");
  return {type, size};
}

git_object_t Objects::TypeOf(const Id& id) const { return Header(id).first; }
size_t Objects::SizeOf(const Id& id) const { return Header(id).second; }

GitObject Objects::Load(const Id& id) const {
  const git_oid oid = ToOid(id);
  if (SizeOf(id) > kMaxFileBytes) {
    throw UserError("the git object " + ToHex(id) +
                    " is larger than the limit of 1 GiB; take it out of the session's commits");
  }
  GitObject object;
  CheckGit(git_odb_read(object.out(), all_, &oid), "read a git object of the session");
  return object;
}

std::string Objects::Read(const Id& id) const {
  const GitObject object = Load(id);
  return {static_cast<const char*>(git_odb_object_data(object)), git_odb_object_size(object)};
}

Id Objects::Write(std::string_view content, git_object_t type) {
  git_oid oid;
  CheckGit(git_odb_write(&oid, own_, content.data(), content.size(), type),
           "write to the session's store");
  return FromOid(&oid);
}

Id Objects::Store(std::string_view content) { return Write(content, GIT_OBJECT_BLOB); }

void Objects::Keep(const Id& blob) { CopyTo(own_, blob, GIT_OBJECT_BLOB); }

void Objects::Secure(const Id& blob) const {
  const std::string path = JoinPath(directory_, "objects/" + ToHex(blob).insert(2, "/"));
  Check(fsync(Open(path, O_RDONLY).get()), "sync", path);
}

void Objects::CopyTo(git_odb* target, const Id& id, git_object_t type) const {
  git_oid oid = ToOid(id);
  if (git_odb_exists_ext(target, &oid, GIT_ODB_LOOKUP_NO_REFRESH) == 1) return;
  const GitObject object = Load(id);
  if (git_odb_object_type(object) != type) {
    throw UserError("the session's git object " + ToHex(id) +
                    " is not of the kind that it is used as");
  }
  CheckGit(
      git_odb_write(&oid, target, git_odb_object_data(object), git_odb_object_size(object), type),
      "write a git object");
}

GitCommit Objects::Commit(const Id& id) const {
  Load(id);
  const git_oid oid = ToOid(id);
  GitCommit commit;
  CheckGit(git_commit_lookup(commit.out(), repository_, &oid), "read a commit of the session");
  return commit;
}

Id Objects::TreeOf(const Id& commit) const {
  return commit.empty() ? "" : FromOid(git_commit_tree_id(Commit(commit)));
}

std::vector<Id> Objects::ParentsOf(const Id& commit) const {
  std::vector<Id> parents;
  if (commit.empty() || !Has(commit)) return parents;
  const GitCommit loaded = Commit(commit);
  for (unsigned i = 0; i < git_commit_parentcount(loaded); ++i) {
    parents.push_back(FromOid(git_commit_parent_id(loaded, i)));
  }
  return parents;
}

Id Objects::TargetOf(const Id& tag) const {
  Load(tag);
  const git_oid oid = ToOid(tag);
  GitHandle<git_tag, git_tag_free> loaded;
  CheckGit(git_tag_lookup(loaded.out(), repository_, &oid), "read a tag of the session");
  Id target = FromOid(git_tag_target_id(loaded));
  if (TypeOf(target) != git_tag_target_type(loaded)) {
    throw UserError("the tag " + ToHex(tag) + " misstates the kind of its object");
  }
  return target;
}

GitTree Objects::LoadTree(const Id& id) {
  const git_oid oid = ToOid(id.empty() ? Write("", GIT_OBJECT_TREE) : id);
  GitTree tree;
  CheckGit(git_tree_lookup(tree.out(), repository_, &oid), "read a git tree");
  return tree;
}

Entries Objects::List(const Id& tree) const {
  Entries entries;
  if (tree.empty()) return entries;
  Load(tree);
  const git_oid oid = ToOid(tree);
  GitTree loaded;
  CheckGit(git_tree_lookup(loaded.out(), repository_, &oid), "read a git tree");
  for (size_t i = 0; i < git_tree_entrycount(loaded); ++i) {
    const git_tree_entry* item = git_tree_entry_byindex(loaded, i);
    const std::string name = git_tree_entry_name(item);
    const Entry entry{git_tree_entry_filemode(item), FromOid(git_tree_entry_id(item))};
    if (name.empty() || name == "." || name == ".." || name.find('/') != name.npos ||
        !entries.emplace(name, entry).second) {
      throw UserError("a commit of the session holds the malformed name '" + name +
                      "', which git would not make; drop that commit there");
    }
  }
  return entries;
}

Entry Objects::Find(const Id& tree, std::string_view path) const {
  if (tree.empty()) return {};
  const git_oid oid = ToOid(tree);
  GitTree loaded;
  GitHandle<git_tree_entry, git_tree_entry_free> item;
  if (git_tree_lookup(loaded.out(), repository_, &oid) != 0 ||
      git_tree_entry_bypath(item.out(), loaded, std::string(path).c_str()) != 0) {
    return {};
  }
  return {git_tree_entry_filemode(item), FromOid(git_tree_entry_id(item))};
}

void Objects::Compare(const Id& before, const Id& after, const Difference& visit) const {
  size_t budget = kMaxComparedEntries;
  CompareTrees(*this, before, after, "", budget, visit);
}

Id Objects::Edit(const Id& tree, const Entries& edits) {
  Entries entries = List(tree);
  std::map<std::string, Entries> deeper;
  for (const auto& [path, entry] : edits) {
    if (const size_t slash = path.find('/'); slash != path.npos) {
      deeper[path.substr(0, slash)][path.substr(slash + 1)] = entry;
    } else if (entry.IsFile()) {
      entries[path] = entry;
    } else if (EntryAt(entries, path).IsFile()) {
      entries.erase(path);
    }
  }
  for (const auto& [name, beneath] : deeper) {
    const Entry present = EntryAt(entries, name);
    const Id edited = Edit(SubtreeId(present), beneath);
    if (!List(edited).empty()) {
      entries[name] = {S_IFDIR, edited};
    } else if (!present.IsFile()) {
      entries.erase(name);
    }
  }
  return Write(SerializeTree(entries), GIT_OBJECT_TREE);
}

}  // namespace agentjail::sessions
