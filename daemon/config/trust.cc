#include "daemon/config/trust.h"

#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "daemon/config/inputs.h"

namespace agentjail {
namespace {

constexpr int kTrustVersion = 1;

}  // namespace

std::string TrustFile(std::string_view home) {
  return JoinPath(StateDirectory(home), "trust.json");
}

std::string ContentHash(std::string_view bytes) { return ToHex(Sha256Digest(bytes)); }

TrustRecords ParseTrustRecords(std::string_view text, const std::string& name) {
  TrustRecords records;
  if (Trim(text).empty()) return records;
  try {
    const auto stored = nlohmann::json::parse(text);
    if (stored.at("version").get<int>() > kTrustVersion) {
      throw UserError(name + " was written by a newer agentjail; upgrade, or move the file away");
    }
    for (const auto& file : stored.at("files")) {
      records[file.at("path").get<std::string>()] = file.at("sha256").get<std::string>();
    }
  } catch (const nlohmann::json::exception&) {
    throw UserError(name + " is damaged; move it away, and run `agentjailctl trust` again");
  }
  return records;
}

TrustRecords ReadTrustRecords(std::string_view home) {
  const std::string path = TrustFile(home);
  const std::string name = AbbreviateHome(path, home);
  return ParseTrustRecords(Inputs().Read(path, name).value_or(""), name);
}

void WriteTrustRecords(std::string_view home, const TrustRecords& records) {
  auto files = nlohmann::json::array();
  for (const auto& [path, hash] : records) {
    if (ToValidUtf8(path) != path) {
      throw UserError(path + " cannot be trusted, as its path is not UTF-8; rename the directory");
    }
    files.push_back({{"path", path}, {"sha256", hash}});
  }
  const nlohmann::json stored = {{"version", kTrustVersion}, {"files", files}};
  WriteFileAtomically(TrustFile(home), stored.dump(2) + "\n");
}

}  // namespace agentjail
