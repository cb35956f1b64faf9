#pragma once

namespace CLI {
class App;
}

namespace agentjail {

// Adds `install` and `uninstall`. They throw UserError.
void AddInstallCommands(CLI::App& app);

}  // namespace agentjail
