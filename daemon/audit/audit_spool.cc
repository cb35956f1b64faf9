#include "daemon/audit/audit_spool.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "daemon/audit/stored_row.h"
#include "proto/kept.pb.h"

namespace agentjail {
namespace {

constexpr off_t kMaxSpoolBytes = 8 << 20;

// Each record is its length, then a KeptRow.
using SpoolLength = uint32_t;

// More than redaction reads.
std::string Spooled(const std::string& text) { return text.substr(0, 3 * kMaxAuditText); }

QueuedRow FromKeptRow(const v1::KeptRow& kept) {
  QueuedRow row{.event = {kept.session(), kept.kind(), kept.verdict(), kept.rule(), kept.subject(),
                          kept.reason()},
                .time = kept.time(),
                .recovered = true};
  for (const auto& detail : kept.details()) row.event.details[detail.name()] = detail.text();
  for (const auto& figure : kept.figures()) row.event.figures[figure.name()] = figure.number();
  if (kept.had_bodies()) row.event.details["bodies"] = "not stored: the daemon died first";
  return row;
}

}  // namespace

std::string AuditSpool::Encode(const QueuedRow& row) {
  const AuditEvent& event = row.event;
  v1::KeptRow kept;
  kept.set_time(row.time);
  kept.set_session(event.session);
  kept.set_kind(event.kind);
  kept.set_verdict(event.verdict);
  kept.set_rule(event.rule);
  kept.set_subject(Spooled(event.subject));
  kept.set_reason(Spooled(event.reason));
  kept.set_had_bodies(!event.request_body.empty() || !event.response_body.empty());
  for (const auto& [name, text] : event.details) {
    v1::KeptRow::Detail& detail = *kept.add_details();
    detail.set_name(name);
    detail.set_text(Spooled(text));
  }
  for (const auto& [name, number] : event.figures) {
    v1::KeptRow::Detail& figure = *kept.add_figures();
    figure.set_name(name);
    figure.set_number(number);
  }
  std::string record(sizeof(SpoolLength), '\0');
  kept.AppendToString(&record);
  const auto length = static_cast<SpoolLength>(record.size() - sizeof(SpoolLength));
  std::memcpy(record.data(), &length, sizeof length);
  return record;
}

std::vector<QueuedRow> AuditSpool::Recover() {
  struct stat status {};
  if (!file_ || fstat(file_.get(), &status) == -1) return {};
  std::string bytes(std::min(status.st_size, kMaxSpoolBytes), '\0');
  bytes.resize(std::max<ssize_t>(0, pread(file_.get(), bytes.data(), bytes.size(), 0)));

  std::vector<QueuedRow> rows;
  std::string_view left = bytes;
  for (SpoolLength length = 0; left.size() > sizeof length;) {
    std::memcpy(&length, left.data(), sizeof length);
    v1::KeptRow kept;
    if (length == 0 || length > left.size() - sizeof length ||
        !kept.ParseFromArray(left.data() + sizeof length, static_cast<int>(length))) {
      break;  // Its writer died within this one.
    }
    rows.push_back(FromKeptRow(kept));
    left.remove_prefix(sizeof length + length);
  }
  size_ = std::ssize(bytes) - std::ssize(left);
  if (ftruncate(file_.get(), size_) == -1) file_.reset();
  return rows;
}

void AuditSpool::Add(std::string_view encoded) {
  if (!file_ || size_ + std::ssize(encoded) > kMaxSpoolBytes) return;
  if (pwrite(file_.get(), encoded.data(), encoded.size(), size_) == std::ssize(encoded)) {
    size_ += std::ssize(encoded);
  }
}

void AuditSpool::Clear() {
  if (size_ > 0 && ftruncate(file_.get(), 0) == 0) size_ = 0;
}

}  // namespace agentjail
