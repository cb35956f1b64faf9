#include "base/path.h"

#include "base/text.h"

namespace agentjail {

bool Contains(std::string_view root, std::string_view path) {
  if (root.empty() || !path.starts_with(root)) return false;
  return path.size() == root.size() || root.back() == '/' || path[root.size()] == '/';
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  if (name.starts_with('/')) return std::string(name);
  std::string path;
  path.reserve(directory.size() + name.size() + 1);
  path = directory;
  if (!name.empty() && !directory.ends_with('/')) path += '/';
  path += name;
  return path;
}

std::string NormalizePath(std::string_view path) {
  std::string result;
  for (const std::string_view part : Split(path, '/')) {
    if (part.empty() || part == ".") continue;
    if (part != "..") {
      result.append("/").append(part);
    } else if (!result.empty()) {
      result.erase(result.rfind('/'));
    }
  }
  return result.empty() ? "/" : result;
}

std::string_view ParentOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return path.substr(0, slash == 0 ? 1 : slash);
}

std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string ExpandHome(std::string_view path, std::string_view home) {
  for (const std::string_view prefix : {"~", "$HOME", "${HOME}"}) {
    if (Contains(prefix, path)) return std::string(home).append(path.substr(prefix.size()));
  }
  return std::string(path);
}

std::string AbbreviateHome(std::string_view path, std::string_view home) {
  if (home == "/" || !Contains(home, path)) return std::string(path);
  return std::string("~").append(path.substr(home.size()));
}

}  // namespace agentjail
