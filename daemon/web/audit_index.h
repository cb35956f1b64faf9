#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace agentjail {
class Database;
class Statement;
}  // namespace agentjail

namespace agentjail::web {

// Gives each distinct name a small number, from 0 for the empty one.
class Names {
 public:
  Names() { NumberOf(""); }
  uint32_t NumberOf(const std::string& name);
  std::optional<uint32_t> Find(const std::string& name) const;
  const std::string& operator[](uint32_t number) const { return names_[number]; }
  size_t size() const { return names_.size(); }

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, uint32_t> numbers_;
};

// What the charts and the list of sandboxes need of each audit row, in 24 bytes of memory. It
// exists only while the page is open, so the log's writer pays for no index. For one thread at a
// time.
class AuditIndex {
 public:
  enum class Kind : uint8_t { kOther, kLaunch, kExit, kToolCall };
  enum class Counted : uint8_t { kAllow, kAsk, kDeny, kNot };

  struct Row {
    int64_t id = 0;
    uint32_t second = 0;  // Since 1970.
    uint32_t sandbox = 0;
    uint32_t host = 0;
    Kind kind = Kind::kOther;
    Counted verdict = Counted::kNot;
  };
  struct ModelCall {
    int64_t id = 0;
    uint32_t second = 0;
    uint32_t sandbox = 0;
    uint32_t input = 0;
    uint32_t output = 0;
    uint32_t cached = 0;
  };

  // Reads the new rows and then older ones, for a fifth of a second at most. Returns the share of
  // the log that it holds, which is exactly 1 once it has all.
  double Update(Database& database);

  // In no order.
  const std::vector<Row>& rows() const { return rows_; }
  const std::vector<ModelCall>& model_calls() const { return model_calls_; }
  const Names& sandboxes() const { return sandboxes_; }
  const Names& hosts() const { return hosts_; }

 private:
  void Load(Database& database, int64_t low, int64_t high);
  void Add(const Statement& row);
  uint32_t HostNumber(std::string_view subject);

  std::vector<Row> rows_;
  std::vector<ModelCall> model_calls_;
  Names sandboxes_;
  Names hosts_;
  int64_t oldest_ = 1;  // The rows that are held; none at first.
  int64_t newest_ = 0;
  std::string newest_hash_;
};

}  // namespace agentjail::web
