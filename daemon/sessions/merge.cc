#include "daemon/sessions/merge.h"

namespace agentjail::sessions {

std::string Merge::Conflict::Reason() const {
  if (ours.mode != 0 && theirs.mode != 0) {
    return base.mode == 0 ? "you and the session both made it, differently"
                          : "you and the session changed it in ways that do not merge";
  }
  if (base.mode != 0 && ours.mode != 0) return "you changed it, and the session removed it";
  if (base.mode != 0 && theirs.mode != 0) return "you removed it, and the session changed it";
  return "you and the session moved or replaced it in different ways";
}

Merge MergeTrees(Objects& objects, const Id& base, const Id& ours, const Id& theirs) {
  git_merge_options options;
  git_merge_options_init(&options, GIT_MERGE_OPTIONS_VERSION);
  options.flags = GIT_MERGE_FIND_RENAMES | GIT_MERGE_SKIP_REUC;
  GitIndex index;
  CheckGit(git_merge_trees(index.out(), objects.repository(), objects.LoadTree(base),
                           objects.LoadTree(ours), objects.LoadTree(theirs), &options),
           "merge the session's changes");
  Merge merge;
  for (size_t i = 0; i < git_index_entrycount(index); ++i) {
    const git_index_entry* item = git_index_get_byindex(index, i);
    const Entry entry{item->mode, FromOid(&item->id)};
    if (const int stage = git_index_entry_stage(item); stage == 0) {
      merge.merged[item->path] = entry;
    } else {
      Merge::Conflict& conflict = merge.conflicts[item->path];
      (stage == 1 ? conflict.base : stage == 2 ? conflict.ours : conflict.theirs) = entry;
    }
  }
  return merge;
}

std::optional<Entry> MergeEntries(Objects& objects, const Entry& base, const Entry& ours,
                                  const Entry& theirs) {
  if (ours == base || ours == theirs) return theirs;
  if (S_ISREG(base.mode) && !objects.Has(base.id)) return std::nullopt;
  const auto alone = [&](const Entry& entry) { return objects.Edit("", {{"f", entry}}); };
  const Merge merge = MergeTrees(objects, alone(base), alone(ours), alone(theirs));
  return merge.conflicts.empty() ? std::optional(EntryAt(merge.merged, "f")) : std::nullopt;
}

Entry MarkConflict(Objects& objects, const Merge::Conflict& conflict, const std::string& session) {
  if (!S_ISREG(conflict.ours.mode) || !S_ISREG(conflict.theirs.mode)) return {};
  const std::string texts[] = {S_ISREG(conflict.base.mode) ? objects.Read(conflict.base.id) : "",
                               objects.Read(conflict.ours.id), objects.Read(conflict.theirs.id)};
  git_merge_file_input inputs[3];
  for (size_t i = 0; i < 3; ++i) {
    if (texts[i].find('\0') != std::string::npos) return {};
    git_merge_file_input_init(&inputs[i], GIT_MERGE_FILE_INPUT_VERSION);
    inputs[i].ptr = texts[i].data();
    inputs[i].size = texts[i].size();
  }
  const std::string label = "session " + session;
  git_merge_file_options options;
  git_merge_file_options_init(&options, GIT_MERGE_FILE_OPTIONS_VERSION);
  options.our_label = "yours";
  options.their_label = label.c_str();
  git_merge_file_result result{};
  CheckGit(git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], &options), "merge a file");
  const std::string text(result.ptr, result.len);
  git_merge_file_result_free(&result);
  return {conflict.ours.mode, objects.Store(text)};
}

}  // namespace agentjail::sessions
