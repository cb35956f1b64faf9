#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "daemon/sessions/changes.h"

namespace agentjail::sessions {
namespace {

constexpr git_off_t kMaxTextBytes = 8 << 20;  // A larger file counts as binary.
constexpr size_t kMaxPatchBytes = 64 << 20;

using File = v1::SessionChanges::File;

const char* StatusName(git_delta_t status) {
  if (status == GIT_DELTA_ADDED) return "added";
  if (status == GIT_DELTA_DELETED) return "deleted";
  return status == GIT_DELTA_RENAMED ? "renamed" : "modified";
}

void DescribePatch(git_patch* patch, bool with_text, File& file) {
  const git_diff_delta& delta = *git_patch_get_delta(patch);
  file.set_path(delta.new_file.path);
  if (delta.status == GIT_DELTA_RENAMED) file.set_old_path(delta.old_file.path);
  file.set_status(StatusName(delta.status));
  file.set_binary((delta.flags & GIT_DIFF_FLAG_BINARY) != 0);
  size_t added = 0;
  size_t removed = 0;
  CheckGit(git_patch_line_stats(nullptr, &added, &removed, patch), "compare " + file.path());
  file.set_added_lines(added);
  file.set_removed_lines(removed);
  if (!with_text) return;
  git_buf text{};
  const int result = git_patch_to_buf(&text, patch);
  if (result == 0) file.set_patch(text.ptr, text.size);
  git_buf_dispose(&text);
  CheckGit(result, "compare " + file.path());
}

enum class Fate { kApplied, kElsewhere, kWithheld };

Fate FateOf(const Changes::Change& change) {
  if (!change.withheld.empty()) return Fate::kWithheld;
  return change.elsewhere.empty() ? Fate::kApplied : Fate::kElsewhere;
}

// A rename is never paired across fates.
void DescribeSome(Objects& objects, const Changes& changes, const v1::SessionReview& review,
                  Fate fate, std::vector<File>& files) {
  Entries before;
  Entries after;
  for (const auto& [path, change] : changes.paths) {
    if (FateOf(change) != fate || change.before == change.after) continue;
    if (change.after.IsFile()) after[path] = change.after;
    if (!change.before.IsFile()) continue;
    before[path] = {change.before.mode,
                    change.before.id.empty() ? objects.Store("") : change.before.id};
    if (before[path].InGit() != change.after.InGit()) continue;
    File& file = files.emplace_back();  // Git does not see these permissions.
    file.set_path(path);
    file.set_status("modified");
  }
  git_diff_options options;
  git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
  options.flags = GIT_DIFF_INDENT_HEURISTIC | (review.binary() ? GIT_DIFF_SHOW_BINARY : 0);
  options.max_size = review.binary() ? -1 : kMaxTextBytes;
  git_diff_find_options renames;
  git_diff_find_options_init(&renames, GIT_DIFF_FIND_OPTIONS_VERSION);
  renames.flags = GIT_DIFF_FIND_RENAMES;
  GitHandle<git_diff, git_diff_free> diff;
  CheckGit(git_diff_tree_to_tree(diff.out(), objects.repository(),
                                 objects.LoadTree(objects.Edit("", before)),
                                 objects.LoadTree(objects.Edit("", after)), &options),
           "compare the session's files");
  CheckGit(git_diff_find_similar(diff, &renames), "look for renames");
  size_t patch_bytes = 0;
  for (size_t i = 0; i < git_diff_num_deltas(diff); ++i) {
    GitHandle<git_patch, git_patch_free> patch;
    CheckGit(git_patch_from_diff(patch.out(), diff, i), "compare the session's files");
    DescribePatch(patch, review.patch(), files.emplace_back());
    patch_bytes += files.back().patch().size();
    if (patch_bytes > kMaxPatchBytes) {
      throw UserError("the diff is larger than the limit of 64 MiB; list the files with --stat");
    }
  }
}

}  // namespace

void DescribeChanges(Objects& objects, const Changes& changes, const v1::SessionReview& review,
                     v1::SessionChanges& into) {
  std::vector<File> files;
  for (const Fate fate : {Fate::kApplied, Fate::kElsewhere, Fate::kWithheld}) {
    DescribeSome(objects, changes, review, fate, files);
  }
  std::ranges::stable_sort(files, {}, &File::path);
  for (File& file : files) {
    const Changes::Change& change = changes.paths.at(file.path());
    const Entry& before =
        file.old_path().empty() ? change.before : changes.paths.at(file.old_path()).before;
    if (file.status() != "added") file.set_old_mode(before.mode);
    if (file.status() != "deleted") file.set_new_mode(change.after.mode);
    file.set_withheld(change.withheld);
    file.set_elsewhere(change.elsewhere);
    if (before.IsFile() && before.id.empty()) {
      into.add_notices("what " + file.path() + " held at the start is no longer known");
    }
    *into.add_files() = std::move(file);
  }
}

}  // namespace agentjail::sessions
