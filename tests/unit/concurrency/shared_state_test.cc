#include <atomic>

#include "base/error.h"
#include "base/files.h"
#include "daemon/approvals/approvals.h"
#include "daemon/audit/audit_log.h"
#include "daemon/audit/database.h"
#include "daemon/config/policy_store.h"
#include "daemon/host/processes.h"
#include "policy/spec.h"
#include "proto/approval.pb.h"
#include "proto/control.pb.h"
#include "tests/unit/concurrency/support.h"
#include "tests/unit/fake_host.h"

namespace agentjail {
namespace {

class SharedStateTest : public testing::Test {
 protected:
  int64_t Count(const std::string& where) {
    log_.Verify();  // Writes what is queued.
    return Database(path_).Integer("SELECT count(*) FROM events WHERE " + where);
  }

  ScratchDirectory scratch_;
  std::string path_ = scratch_.path + "/audit.db";
  AuditLog log_{path_, MemoryFile("")};
};

TEST_F(SharedStateTest, TheAuditChainHoldsUnderWritersReadersAndRetention) {
  OnThreads(6, [&](int index) {
    for (int i = 0; i < 60; ++i) {
      if (index < 2) log_.Record({.kind = "hook"});
      if (index == 2 || index == 3) log_.RecordSoon({.kind = "net", .request_body = "body"});
      if (index == 4) {
        EXPECT_EQ(log_.Verify().problem(), "");
      }
      if (index == 5) log_.SetRetention([] { return Retention{std::chrono::days(1), 1}; });
    }
  });
  const v1::AuditVerification verification = log_.Verify();
  EXPECT_EQ(verification.problem(), "");
  EXPECT_EQ(verification.rows() + verification.pruned(), 240);
}

TEST_F(SharedStateTest, QueuedRowsOfADeadProcessAreWrittenOnce) {
  const UniqueFd file = MemoryFile("");
  log_.Record({.kind = "net", .subject = "written"});
  const int64_t time = log_.Read({}).rows(0).time();
  AuditSpool spool(Duplicate(file.get()));
  spool.Add(AuditSpool::Encode({{.kind = "net", .subject = "written"}, time}));
  spool.Add(AuditSpool::Encode({{.kind = "net", .subject = "left", .request_body = "x"}, time}));
  spool.Add(AuditSpool::Encode({{.kind = "net", .subject = "cut short"}, time}).substr(0, 12));
  for (int process = 0; process < 2; ++process) AuditLog(path_, Duplicate(file.get())).Verify();
  EXPECT_EQ(Count("true"), 2);
  EXPECT_EQ(Count("subject = 'left' AND details LIKE '%not stored%'"), 1);
}

TEST_F(SharedStateTest, ReadersThatMeetTheSameDamageSetOneFileAside) {
  const std::string path = scratch_.path + "/damaged.db";
  {
    AuditLog log(path);
    for (int i = 0; i < 200; ++i) log.RecordSoon({.subject = std::string(900, 'x')});
  }
  std::string bytes = ReadFile(path, 1 << 20).value_or("");
  WriteFileAtomically(path, bytes.replace(size_t{30} * 4096, 8192, 8192, '?'));
  AuditLog log(path);
  OnThreads(6, [&](int) {
    try {
      log.Verify();
    } catch (const UserError& error) {
      EXPECT_NE(std::string(error.what()).find("set aside"), std::string::npos);
    }
  });
  EXPECT_EQ(log.Problems().size(), 1);
}

TEST_F(SharedStateTest, NoReaderOfThePolicyGoesBackInTime) {
  const auto save = [&](int days) {
    WriteFileAtomically(scratch_.path + "/.agentjail/policy.yaml",
                        "audit: {max_age_days: " + std::to_string(days) + "}\n");
  };
  MakeDirectories(scratch_.path + "/.agentjail");
  save(1);
  PolicyStore store(scratch_.path, log_, {scratch_.path + "/managed", geteuid()});
  const auto days = [&] { return store.Load({}, "")->audit.max_age_days; };
  std::atomic<int> noticed = days();
  store.Watch([&] { noticed = days(); });
  OnThreads(4, [&](int index) {
    for (int next = 2; index == 0 && next <= 20; ++next) save(next);
    int last = 0;
    EXPECT_TRUE(Eventually([&] {
      const int now = days();
      EXPECT_GE(now, std::exchange(last, now));
      return store.Errors().empty() && now == 20;
    }));
  });
  EXPECT_TRUE(Eventually([&] { return noticed == 20; }));
  store.Watch(nullptr);
}

TEST_F(SharedStateTest, EachRequestGetsExactlyOneOutcome) {
  const FakeHost host;
  Approvals approvals(scratch_.path, host, log_);
  std::atomic<int> approved = 0;
  OnThreads(4, [&](int index) {
    const Spec spec{.id = "sandbox" + std::to_string(index)};
    for (int i = 0; i < 10; ++i) {
      const auto ticket = approvals.Ask(spec, {.kind = kToolKind, .subject = std::to_string(i)});
      OnThreads(3, [&](int rival) {
        if (rival == 2) return approvals.Withdraw(*ticket);
        v1::ApprovalAnswer answer;
        answer.set_id(ticket->id);
        answer.set_answer(rival == 0 ? v1::ApprovalAnswer::SESSION : v1::ApprovalAnswer::REJECT);
        try {
          approvals.Answer(answer);
        } catch (const UserError&) {
          EXPECT_NE(ticket->outcome, Outcome::kWaiting);
        }
      });
      if (ticket->outcome == Outcome::kApproved) ++approved;
    }
    approvals.EndSession(spec.id);
  });
  EXPECT_EQ(approvals.Waiting().approvals_size(), 0);
  EXPECT_EQ(Count("verdict != 'ask'"), 40);
  EXPECT_EQ(Count("verdict = 'allow'"), approved);
}

}  // namespace
}  // namespace agentjail
