#include "daemon/sessions/git_files.h"

#include <fcntl.h>

#include <map>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/sessions/clone_file.h"
#include "daemon/sessions/git.h"

namespace agentjail::sessions {
namespace {

constexpr size_t kMaxPointerBytes = 8192;
constexpr size_t kMaxPackedRefsBytes = 256 << 20;
constexpr std::string_view kBranchPrefix = "refs/heads/";

bool IsObjectFile(std::string_view name) {
  if (name.starts_with("pack/")) return name.ends_with(".pack") || name.ends_with(".idx");
  return name.size() == 41 && name[2] == '/';
}

}  // namespace

std::optional<std::string> FindGitDirectory(Tree& tree, const std::string& work_tree) {
  std::string directory = Beneath(work_tree, ".git");
  if (const std::string text = tree.Text(directory, kMaxPointerBytes); !text.empty()) {
    if (!text.starts_with("gitdir:")) return std::nullopt;
    const std::string root = "/tree";
    const std::string target =
        NormalizePath(JoinPath(Beneath(root, work_tree), Trim(std::string_view(text).substr(7))));
    if (!target.starts_with(root + "/")) return std::nullopt;
    directory = target.substr(root.size() + 1);
  }
  if (!tree.Stat(Beneath(directory, "HEAD")) || tree.Stat(Beneath(directory, "commondir"))) {
    return std::nullopt;
  }
  return directory;
}

v1::StoredRepository ReadRefs(Tree& tree, const std::string& work_tree,
                              const std::string& git_directory) {
  std::map<std::string, std::string, std::less<>> tips;
  const std::string packed = tree.Text(Beneath(git_directory, "packed-refs"), kMaxPackedRefsBytes);
  for (const std::string_view line : Split(packed, '\n')) {
    const std::string_view name = line.substr(line.find(' ') + 1);
    if (!name.starts_with(kBranchPrefix)) continue;
    tips[std::string(name.substr(kBranchPrefix.size()))] = ParseId(line.substr(0, line.find(' ')));
  }
  const std::string loose = Beneath(git_directory, "refs/heads");
  tree.Walk(loose, [&](const std::string& path, const struct stat& status) {
    if (S_ISREG(status.st_mode)) {
      tips[path.substr(loose.size() + 1)] = ParseId(Trim(tree.Text(path, kMaxPointerBytes)));
    }
    return true;
  });

  v1::StoredRepository repository;
  repository.set_path(work_tree);
  repository.set_git_directory(git_directory);
  const std::string head(Trim(tree.Text(Beneath(git_directory, "HEAD"), kMaxPointerBytes)));
  const std::string pointer = "ref: " + std::string(kBranchPrefix);
  if (head.starts_with(pointer)) repository.set_branch(head.substr(pointer.size()));
  repository.set_head(repository.branch().empty() ? ParseId(head) : tips[repository.branch()]);
  for (const auto& [name, tip] : tips) {
    if (tip.empty()) continue;
    v1::StoredRepository::Branch& branch = *repository.add_branches();
    branch.set_name(name);
    branch.set_tip(tip);
  }
  return repository;
}

void StageObjects(Tree& tree, const std::string& git_directory, const std::string& known,
                  const std::string& staged) {
  const std::string objects = Beneath(git_directory, "objects");
  tree.Walk(objects, [&](const std::string& path, const struct stat& found) {
    const std::string name = path.substr(objects.size() + 1);
    if (!S_ISREG(found.st_mode) || !IsObjectFile(name)) return DirectoryOf(name).empty();
    if ((!known.empty() && access(JoinPath(known, name).c_str(), F_OK) == 0) ||
        access(JoinPath(staged, name).c_str(), F_OK) == 0) {
      return false;
    }
    const UniqueFd file(openat(tree.Directory(DirectoryOf(path)), NameOf(path).c_str(),
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (!file || fstat(file.get(), &status) == -1 || !S_ISREG(status.st_mode)) return false;
    const std::string directory = JoinPath(staged, DirectoryOf(name));
    MakeDirectories(directory);
    CloneFile(file.get(), status, Open(directory, O_RDONLY | O_DIRECTORY).get(), NameOf(name));
    return false;
  });
}

}  // namespace agentjail::sessions
