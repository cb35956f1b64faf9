#pragma once

#include "daemon/sandbox/companion.h"

namespace agentjail::outside {

// Under `desktop.editor`, opens the port of each editor that has this project open, and shows the
// agent how to find it. Call it before the network is prepared.
void ConnectEditor(Preparation& preparation);

}  // namespace agentjail::outside
