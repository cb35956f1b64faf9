#include <cstdint>

#include "base/error.h"
#include "policy/config/build.h"
#include "policy/config/edit.h"

// Any file is either taken or refused with a UserError, in each layer and by each kind of edit.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using agentjail::Layer;
  using enum agentjail::Edit::Operation;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    std::vector<agentjail::PolicyLayer> layers;
    for (const Layer layer : {Layer::kUser, Layer::kProject, Layer::kManaged}) {
      layers.push_back(agentjail::ParseLayer(input, layer, "policy.yaml"));
    }
    agentjail::BuildPolicy(layers, "/home/dev");
    agentjail::ApplyEdit(input, {kRemove, "file.deny", "a"}, "policy.yaml");
    agentjail::ApplyEdit(input, {kAdd, "file.deny", "b"}, "policy.yaml");
    agentjail::ApplyEdit(input, {kSet, "network.local", "true"}, "policy.yaml");
  } catch (const agentjail::UserError&) {
    return 0;
  }
  return 0;
}
