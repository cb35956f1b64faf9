#pragma once

#include "daemon/audit/database.h"
#include "daemon/audit/stored_row.h"
#include "proto/control.pb.h"

namespace agentjail {

// From the first ten columns of `events`, selected in the order of StoredRow.
StoredRow RowAt(const Statement& rows);

// The next rows that match, oldest first.
v1::AuditPage ReadAuditPage(Database& database, const v1::AuditQuery& query);

// Walks the whole hash chain, and reports its first break.
v1::AuditVerification VerifyAuditChain(Database& database);

}  // namespace agentjail
