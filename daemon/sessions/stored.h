#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"
#include "base/files.h"

// The files of proto/session_store.proto.
namespace agentjail::sessions {

inline constexpr uint32_t kStoredVersion = 2;

// Returns false if the file is absent.
template <typename Message>
bool LoadStored(const std::string& path, Message& message) {
  const std::optional<std::string> bytes = ReadFile(path, size_t{1} << 30);
  if (!bytes) return false;
  if (!message.ParseFromString(*bytes) || message.version() == 0) {
    throw UserError(path +
                    " is damaged; copy what you need from the session's `project` folder, "
                    "then delete the session");
  }
  if (message.version() > kStoredVersion) {
    throw UserError(path +
                    " was written by a newer agentjail; install that release or a later one");
  }
  return true;
}

template <typename Message>
void SaveStored(const std::string& path, Message& message) {
  message.set_version(kStoredVersion);
  WriteFileAtomically(path, message.SerializeAsString());
}

}  // namespace agentjail::sessions
