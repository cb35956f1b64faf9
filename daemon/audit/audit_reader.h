#pragma once

#include "daemon/audit/database.h"
#include "proto/control.pb.h"

namespace agentjail {

// The next rows that match, oldest first.
v1::AuditPage ReadAuditPage(Database& database, const v1::AuditQuery& query);

// Walks the whole hash chain, and reports its first break.
v1::AuditVerification VerifyAuditChain(Database& database);

}  // namespace agentjail
