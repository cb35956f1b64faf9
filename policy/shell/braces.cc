#include "policy/shell/braces.h"

#include <algorithm>
#include <span>

namespace agentjail::shell {
namespace {

// One character of unquoted text, or any other part.
struct Atom {
  char character = 0;
  const Part* part = nullptr;
};
using Atoms = std::vector<Atom>;

// A brace group: the opening brace, then the end of each alternative.
struct Group {
  size_t open = 0;
  std::vector<size_t> ends;
  size_t separator_length = 1;
};

// Where the ".." of a sequence such as 1..9 or a..z is, else 0.
size_t SequenceDots(std::span<const Atom> inside) {
  constexpr size_t kLongest = 40;
  if (inside.size() > kLongest) return 0;
  std::string text;
  for (const Atom& atom : inside) text += atom.character;
  const size_t dots = text.find("..");
  if (dots == std::string::npos || dots + 2 == text.size()) return 0;
  const bool letters = text.size() == 4 && text.find_first_of("/.") == 1 && text[3] != '/';
  return letters || text.find_first_not_of("0123456789.-") == std::string::npos ? dots : 0;
}

// The first group to close. Its `ends` are empty if there is none.
Group FindGroup(const Atoms& atoms) {
  std::vector<Group> open;
  for (size_t i = 0; i < atoms.size(); ++i) {
    if (atoms[i].character == '{') open.push_back({.open = i});
    if (open.empty()) continue;
    Group& group = open.back();
    if (atoms[i].character == ',') group.ends.push_back(i);
    if (atoms[i].character != '}') continue;
    if (group.ends.empty()) {
      const size_t start = group.open + 1;
      if (const size_t dots = SequenceDots(std::span(atoms).subspan(start, i - start)); dots != 0) {
        group.ends.push_back(start + dots);
        group.separator_length = 2;
      }
    }
    if (!group.ends.empty()) {
      group.ends.push_back(i);
      return group;
    }
    open.pop_back();
  }
  return {};
}

Pieces ToPieces(const Atoms& atoms) {
  Pieces pieces;
  for (const Atom& atom : atoms) {
    if (atom.part != nullptr || pieces.empty() || pieces.back().part != nullptr) {
      pieces.push_back({.part = atom.part});
    }
    if (atom.part == nullptr) pieces.back().text += atom.character;
  }
  return pieces;
}

bool IsBareText(const Part& part) { return part.kind == Part::Kind::kText && !part.quoted; }

}  // namespace

std::vector<Pieces> ExpandBraces(const Word& word, const std::function<void(size_t)>& charge) {
  std::vector<Pieces> words;
  if (std::ranges::none_of(word.parts, [](const Part& part) {
        return IsBareText(part) && part.text.find('{') != std::string::npos;
      })) {
    Pieces& pieces = words.emplace_back();
    for (const Part& part : word.parts) {
      pieces.push_back(IsBareText(part) ? Piece{part.text} : Piece{.part = &part});
    }
    return words;
  }

  std::vector<Atoms> pending(1);
  for (const Part& part : word.parts) {
    if (!IsBareText(part)) {
      pending[0].push_back({.part = &part});
      continue;
    }
    for (const char c : part.text) pending[0].push_back({c});
  }
  while (!pending.empty()) {
    const Atoms atoms = std::move(pending.back());
    pending.pop_back();
    const Group group = FindGroup(atoms);
    if (group.ends.empty()) words.push_back(ToPieces(atoms));
    for (size_t i = group.ends.size(); i-- > 0;) {
      const size_t start = i == 0 ? group.open + 1 : group.ends[i - 1] + group.separator_length;
      Atoms& choice = pending.emplace_back(atoms.begin(), atoms.begin() + group.open);
      choice.insert(choice.end(), atoms.begin() + start, atoms.begin() + group.ends[i]);
      choice.insert(choice.end(), atoms.begin() + group.ends.back() + 1, atoms.end());
      charge((choice.size() + 1) * sizeof(Atom));
    }
  }
  return words;
}

}  // namespace agentjail::shell
