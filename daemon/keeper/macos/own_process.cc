#include "daemon/keeper/own_process.h"

namespace agentjail {

// The system's allocator and shared cache see to both.
void StartSmall() {}
void ReturnFreeMemory() {}

UniqueFd OpenOwnProgram() { return {}; }
std::string PathToRun(int) { return {}; }

}  // namespace agentjail
