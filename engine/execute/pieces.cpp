#include "engine/execute/pieces.hpp"

#include <algorithm>
#include <atomic>
#include <span>
#include <utility>

#include "engine/execute/executor.hpp"

namespace fusegrad::engine {
namespace {

/// Two pieces of this many bytes of structs fit in the second cache.
constexpr std::size_t kPieceBytes = 256 << 10;

/// A piece's length is a multiple of this. Shorter ones would spend too long in starting.
constexpr std::size_t kShortestPiece = 1024;

/// A smaller batch stays in the cache, so reading it twice costs little.
constexpr std::size_t kFewestPieces = 16;

std::size_t piece_length(SpacedNumbers numbers) {
  return (kPieceBytes / (numbers.stride * sizeof(Index) * kShortestPiece) + 1) * kShortestPiece;
}

/// Where a piece starts.
struct Cut {
  Index member;
  Index group;
};

/// Returns the start of each piece, and the end of the last. It returns none if a group is longer than a
/// piece, or the numbers are seen to fall.
ScratchVector<Cut> cut_between_groups(const Call& call, SpacedNumbers numbers) {
  const auto length = static_cast<Index>(piece_length(numbers));
  ScratchVector<Cut> cuts;
  cuts.reserve(call.count / length + 2);
  cuts.push_back({0, 0});
  while ((call.count - cuts.back().member) / 2 > length) {
    Index next = cuts.back().member + length;
    const Index last = numbers[next - 1];
    for (const Index end = next + length; next < end && numbers[next] == last;) ++next;
    if (last < cuts.back().group || numbers[next] <= last || last >= call.grouping.count) return {};
    cuts.push_back({next, last + 1});
  }
  cuts.push_back({call.count, call.grouping.count});
  return cuts;
}

/// The call on the members and the groups from one cut to the next. It lacks its group numbers.
Call piece_of(Call call, Cut from, Cut to) {
  const auto skip_rows = [from](Argument& array, kernels::Per per) {
    if (!array.given || array.shared) return;
    const std::size_t first = per == kernels::Per::group ? from.group : from.member;
    if (array.index != nullptr) {
      array.index += first;
    } else {
      array.data += first * array.step_bytes();
    }
  };
  for (const std::size_t at : call.used_ports) {
    const kernels::Port& port = call.ports()[at];
    skip_rows(call.values[at], port.rows);
    skip_rows(call.gradients[at], call.is_input(at) ? port.rows : port.gradient_rows);
  }
  call.total_cost = nullptr;
  call.count = to.member - from.member;
  call.grouping.count = to.group - from.group;
  return call;
}

/// Returns false, and runs nothing, if the piece's numbers fall.
bool run_piece(const Backend& backend, const Call& call, SpacedNumbers numbers, Cut from, Cut to) {
  const Arena::Scope scope;
  Workspace workspace(scope);
  Call piece = piece_of(call, from, to);
  auto* collected = reinterpret_cast<Index*>(call.values[call.declaration->group_port].data);
  const std::span own(workspace.scratch<Index>(piece.count), piece.count);
  // This loop waits for the memory, so all other work is left to the next ones.
#pragma GCC unroll 8
  for (std::size_t at = 0; at < own.size(); ++at) own[at] = numbers[from.member + at];
  if (own.front() < from.group || !never_falls(own)) return false;
  std::ranges::copy(own, collected + from.member);
#pragma GCC unroll 4
  for (Index& number : own) number -= from.group;
  piece.grouping.group = own;
  piece.grouping.sorted = true;
  Groups groups = backend.group(piece.grouping, workspace);
  if (call.count - to.member >= piece.count)
    groups.upcoming = {numbers.first + to.member * numbers.stride, numbers.stride};
  execute_on({backend, workspace}, piece, groups);
  return true;
}

}  // namespace

Index count_for_pieces(const Call& call, SpacedNumbers numbers) {
  const std::size_t count = call.values[call.declaration->group_port].rows;
  if (count < kFewestPieces * kShortestPiece || count < kFewestPieces * piece_length(numbers) ||
      call.declaration->pattern != kernels::Pattern::fold)
    return 0;
  const Index last = numbers[count - 1];
  return last >= 0 && std::cmp_less(last, count) ? last + 1 : 0;
}

bool run_in_pieces(Router& router, const Call& call, SpacedNumbers numbers) {
  if (call.grouping.count > call.count || needs_blocks(call) || is_timed(call)) return false;
  std::atomic<bool> done = false;
  router.dispatch(&Routes::fuse, load_of({&call, 1}), {}, [&](const Destination& destination) {
    const Backend& backend = destination.backend;
    if (backend.gpu() != nullptr || backend.is_reference() || must_pack(call, backend)) return;
    const ScratchVector<Cut> cuts = cut_between_groups(call, numbers);
    if (cuts.empty()) return;
    done = true;
    const auto run = [&](std::size_t at) {
      if (done && !run_piece(backend, call, numbers, cuts[at], cuts[at + 1])) done = false;
    };
    backend.share_tasks(cuts.size() - 1, std::cref(run));
  });
  return done;
}

}  // namespace fusegrad::engine
