#include "daemon/outside/clipboard.h"

#include <poll.h>

#include <algorithm>
#include <chrono>

#include "base/text.h"
#include "daemon/audit/audit_sink.h"
#include "daemon/host/user_programs.h"
#include "daemon/outside/commands.h"

namespace agentjail::outside {
namespace {

using namespace std::string_view_literals;

constexpr char kClipboardRule[] = "desktop/clipboard";
constexpr std::chrono::seconds kClipboardPatience(10);

struct ImageFormat {
  std::string_view type;
  std::string_view signature;  // `?` stands for any byte.
};

// Not SVG, which is text.
constexpr ImageFormat kImageFormats[] = {{"image/png", "\x89PNG\r\n\x1a\n"},
                                         {"image/jpeg", "\xff\xd8\xff"},
                                         {"image/gif", "GIF8?a"},
                                         {"image/webp", "RIFF????WEBP"},
                                         {"image/bmp", "BM????\0\0\0\0"sv}};

const ImageFormat* FormatOf(std::string_view type) {
  const auto* found = std::ranges::find(kImageFormats, type, &ImageFormat::type);
  return found == std::end(kImageFormats) ? nullptr : found;
}

bool IsImage(const ImageFormat& format, std::string_view bytes) {
  return std::ranges::equal(format.signature, bytes.substr(0, format.signature.size()),
                            [](char wanted, char got) { return wanted == '?' || wanted == got; });
}

Command PasteCommand(const Spec& spec, const Host& host, const std::string& type) {
  std::vector<std::vector<std::string>> choices;
  if (!Lookup(spec.launch_environment, "WAYLAND_DISPLAY").empty()) {
    choices.push_back({"wl-paste", type.empty() ? "--list-types" : "--type=" + type});
  }
  if (!Lookup(spec.launch_environment, "DISPLAY").empty()) {
    choices.push_back(
        {"xclip", "-selection", "clipboard", "-o", "-t", type.empty() ? "TARGETS" : type});
  }
  if (choices.empty()) throw UserError("the launch had no DISPLAY or WAYLAND_DISPLAY");
  for (const std::vector<std::string>& argv : choices) {
    try {
      Command command = PlanCommand(spec, host, argv, "/");
      if (!SandboxControls(spec, host, command.program)) return command;
    } catch (const CannotRun&) {
      continue;
    }
  }
  throw UserError("pasting needs " + choices[0][0] + " outside the sandbox; install it");
}

// Empty if the clipboard has nothing of the kind.
std::string OutputOf(const Command& command) {
  Process process(command);
  const auto [input, output, errors] = process.TakePipes();
  const auto deadline = std::chrono::steady_clock::now() + kClipboardPatience;
  std::string bytes;
  while (bytes.size() <= kMaxImageBytes) {
    const auto left = (deadline - std::chrono::steady_clock::now()) / std::chrono::milliseconds(1);
    pollfd readable{.fd = output.get(), .events = POLLIN};
    if (left <= 0 || poll(&readable, 1, static_cast<int>(left)) <= 0) {
      throw UserError("the clipboard's owner did not answer; copy the image again");
    }
    char block[65536];
    const ssize_t count = Check(read(output.get(), block, sizeof block), "read the clipboard");
    if (count == 0) return bytes;
    bytes.append(block, count);
  }
  throw UserError("the image is larger than the limit of 32 MiB; save it in the project instead");
}

std::string OfferedImages(const Spec& spec, const Host& host) {
  const std::string offered = OutputOf(PasteCommand(spec, host, ""));
  std::string images;
  for (const std::string_view type : Split(offered, '\n')) {
    if (FormatOf(type) != nullptr) images.append(type).append("\n");
  }
  return images;
}

std::string ImageOfType(const Caller& caller, const Spec& spec, const std::string& type) {
  const ImageFormat* format = FormatOf(type);
  if (format == nullptr) {
    caller.Refuse(kClipboardRule, Printable(type.substr(0, 100)),
                  "only images pass from the clipboard; paste text through the terminal");
  }
  // Some owners answer with their text whatever type is asked for.
  std::string image = OutputOf(PasteCommand(spec, caller.host, type));
  if (!IsImage(*format, image)) throw UserError("the clipboard holds no " + type);
  caller.audit.Record({.session = spec.id,
                       .kind = "approval",
                       .verdict = "allow",
                       .rule = kClipboardRule,
                       .subject = type,
                       .reason = "an image was pasted",
                       .figures = {{"bytes", std::ssize(image)}}});
  return image;
}

}  // namespace

void ReadClipboard(Caller& caller, const std::string& type) {
  const std::shared_ptr<const Spec> spec = caller.spec();
  if (!spec->policy->desktop.clipboard_images) {
    caller.Refuse(kClipboardRule, "the clipboard",
                  "the clipboard is closed; to paste images, run outside: agentjailctl policy set "
                  "desktop.clipboard_images true");
  }
  v1::OutsideEvent event;
  event.set_content(type.empty() ? OfferedImages(*spec, caller.host)
                                 : ImageOfType(caller, *spec, type));
  caller.channel.Send(event.SerializeAsString());
}

}  // namespace agentjail::outside
