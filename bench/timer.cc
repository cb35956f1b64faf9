// timer RUNS INPUT COMMAND... [::: COMMAND...]...
// Runs the commands in turn, RUNS times over, so that all meet the same load. Each reads the file
// INPUT. Prints one line of microseconds a round.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

double TimeOnce(char* const* argv, const char* input) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input, O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  const auto start = std::chrono::steady_clock::now();
  pid_t child = 0;
  int status = -1;
  if (posix_spawnp(&child, argv[0], &actions, nullptr, argv, environ) == 0)
    waitpid(child, &status, 0);
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) {
    std::fprintf(stderr, "timer: %s failed with wait status %d\n", argv[0], status);
    std::exit(1);
  }
  return taken.count();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  std::vector<char**> commands = {argv + 3};
  for (int i = 3; i < argc; ++i) {
    if (std::string_view(argv[i]) != ":::") continue;
    argv[i] = nullptr;
    commands.push_back(argv + i + 1);
  }
  const char* pause = std::getenv("TIMER_PAUSE_US");
  for (long round = std::strtol(argv[1], nullptr, 10); round > 0; --round) {
    for (char** command : commands) {
      if (pause != nullptr) usleep(std::strtoul(pause, nullptr, 10));
      std::printf("%.1f ", TimeOnce(command, argv[2]));
    }
    std::puts("");
  }
}
