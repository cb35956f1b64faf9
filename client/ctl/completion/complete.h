#pragma once

namespace CLI {
class App;
}

namespace agentjail::ctl {

// Serves the scripts in packaging/completions, from the commands themselves, so that they cannot
// drift. Reads the words of a command line up to the cursor, each ended by NUL, and prints lines:
//   WORD<tab>DESCRIPTION   a candidate
//   :files                 complete a path
//   :command N             another command line starts at word N, counted from 0
int Complete(const CLI::App& agentjailctl);

}  // namespace agentjail::ctl
