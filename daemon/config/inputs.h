#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace agentjail {

// Reads the files behind one policy, and can tell later, by stat alone, that none has changed.
class Inputs {
 public:
  // Nothing if it is absent. Throws UserError, naming it as `name`, if it cannot be read or is not
  // a regular file.
  std::optional<std::string> Read(const std::string& path, const std::string& name,
                                  size_t limit = 1 << 20);

  // The names that do not start with a dot, sorted; none if the directory is absent.
  std::vector<std::string> List(const std::string& directory, const std::string& name);

  // Counts `path` as an input without reading it.
  void Note(const std::string& path);

  bool Unchanged() const;
  std::vector<std::string> paths() const;
  const std::vector<std::string>& directories() const { return directories_; }

  // The same for two readings that found the same content.
  std::string Fingerprint() const;

 private:
  using Stamp = std::array<int64_t, 6>;
  static Stamp StampOf(const std::string& path);

  std::map<std::string, Stamp> stamps_;
  std::vector<std::string> directories_;
  std::string content_;
  bool too_recent_ = false;
};

}  // namespace agentjail
