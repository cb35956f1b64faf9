#include "daemon/sessions/filters.h"

#include "base/digest.h"
#include "base/text.h"

namespace agentjail::sessions {

std::string Filters::Convert(const std::string& path, std::string text,
                             git_filter_mode_t mode) const {
  GitHandle<git_filter_list, git_filter_list_free> filters;
  git_buf converted{};
  if (git_filter_list_load(filters.out(), users_, nullptr, path.c_str(), mode,
                           GIT_FILTER_ALLOW_UNSAFE) == 0 &&
      filters != nullptr &&
      git_filter_list_apply_to_buffer(&converted, filters, text.data(), text.size()) == 0) {
    text.assign(converted.ptr, converted.size);
  }
  git_buf_dispose(&converted);
  return text;
}

bool Filters::Matches(const std::string& path, const Entry& file, const Entry& stored) const {
  if (file.InGit() == stored) return true;
  if (!S_ISREG(file.mode) || file.InGit().mode != stored.mode) return false;
  if (!objects_.Has(file.id) || !objects_.Has(stored.id)) return false;
  std::string text = objects_.Read(file.id);
  const std::string object =
      objects_.SizeOf(stored.id) <= 1024 ? LfsObjectNamedBy(objects_.Read(stored.id)) : "";
  if (!object.empty()) return ToHex(Sha256Digest(text)) == object;
  return BlobId(Convert(path, std::move(text), GIT_FILTER_TO_ODB)) == stored.id;
}

Entry Filters::CheckOut(const std::string& path, const Entry& stored) {
  if (S_ISDIR(stored.mode)) return {S_IFDIR | 0755, ""};
  if (!S_ISREG(stored.mode)) return stored;
  const std::string text = objects_.Read(stored.id);
  const std::string object = LfsObjectNamedBy(text);
  return {stored.mode, objects_.Store(object.empty() ? Convert(path, text, GIT_FILTER_TO_WORKTREE)
                                                     : lfs_.Read(object).value_or(text))};
}

bool Filters::NeedsProgram(const std::string& path) const {
  const char* filter = nullptr;
  return git_attr_get(&filter, users_, 0, path.c_str(), "filter") == 0 &&
         git_attr_value(filter) == GIT_ATTR_VALUE_STRING && std::string_view(filter) != "lfs";
}

}  // namespace agentjail::sessions
