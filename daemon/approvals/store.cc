#include "daemon/approvals/store.h"

#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "daemon/approvals/approvals.h"
#include "daemon/approvals/display.h"
#include "policy/secrets/redact.h"

namespace agentjail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RememberedApproval, id, key, kind, project, subject, directory,
                                   time, files)

namespace {

constexpr int kApprovalsVersion = 1;
constexpr size_t kMaxStoreBytes = size_t{16} << 20;

// JSON holds only UTF-8, and a path need not be that.
std::map<std::string, std::string> StoredFiles(const Dependencies& dependencies) {
  std::map<std::string, std::string> files;
  for (const auto& [path, digest] : dependencies.digests) files[DisplayWord(path)] = digest;
  return files;
}

}  // namespace

RememberedApproval Remember(const Ticket& ticket) {
  return {.id = ticket.id,
          .key = ticket.key,
          .kind = ticket.request.kind,
          .project = ToValidUtf8(ticket.project),
          .subject = ToValidUtf8(Redact(ticket.request.subject)),
          .directory = ToValidUtf8(ticket.request.directory),
          .time = InMicroseconds(ticket.asked),
          .files = StoredFiles(ticket.request.dependencies)};
}

std::string FirstChange(const RememberedApproval& remembered, const Dependencies& now) {
  if (!now.complete) return "the number of files that it depends on";
  std::map<std::string, std::string> files = StoredFiles(now);
  std::string dropped;  // Often only the effect of an edit, which is the better thing to name.
  for (const auto& [path, digest] : remembered.files) {
    const auto current = files.extract(path);
    if (!current) dropped = path;
    if (current && current.mapped() != digest) return path;
  }
  return files.empty() ? dropped : files.begin()->first;
}

std::vector<RememberedApproval> ApprovalStore::Read() const {
  const std::string text = ReadFile(path_, kMaxStoreBytes).value_or("");
  if (Trim(text).empty()) return {};
  try {
    const auto stored = nlohmann::json::parse(text);
    if (stored.at("version").get<int>() > kApprovalsVersion) {
      throw UserError(path_ + " was written by a newer agentjail; upgrade, or move the file away");
    }
    return stored.at("approvals").get<std::vector<RememberedApproval>>();
  } catch (const nlohmann::json::exception&) {
    throw UserError(path_ + " is damaged; move it away, and approve again");
  }
}

std::optional<RememberedApproval> ApprovalStore::Find(const std::string& key) const {
  for (RememberedApproval& each : Read()) {
    if (each.key == key) return std::move(each);
  }
  return std::nullopt;
}

void ApprovalStore::Write(const std::vector<RememberedApproval>& approvals) const {
  const nlohmann::json stored = {{"version", kApprovalsVersion}, {"approvals", approvals}};
  const std::string text = stored.dump(2) + "\n";
  if (text.size() > kMaxStoreBytes) {
    throw UserError(path_ + " is full; make room with: agentjailctl approvals forget ID");
  }
  WriteFileAtomically(path_, text);
}

}  // namespace agentjail
