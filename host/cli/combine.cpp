#include <algorithm>
#include <memory>
#include <stdexcept>

#include <fmt/format.h>

#include "fusegrad/state_space.hpp"
#include "host/cli/batch_flags.hpp"
#include "host/cli/command.hpp"
#include "host/io/header.hpp"
#include "host/io/input_error.hpp"
#include "host/io/input_file.hpp"
#include "host/shares/sums.hpp"

namespace fusegrad::cli {
namespace {

using shares::Sums;

struct CombineOptions {
  std::vector<std::string> files;
  bool reveal = false;
  int min_count = 2;
  std::vector<std::string> names;
  OutputOptions output;
  host::Options common{host::kForRuntime};
};

Sums read_sums(const std::string& path, std::vector<std::string> names) {
  std::ranges::transform(names, names.begin(), host::column_name);
  static_cast<void>(StateSpace(names));
  host::InputFile file(path);
  return {path, [&](std::span<char> bytes) { return file.read(bytes); }, names};
}

ExitCode sum(const CombineOptions& options, host::OutputFile& output) {
  if (options.output.chosen_format)
    throw std::invalid_argument("--format is for --reveal; sums have one format");
  if (output.is_terminal())
    throw std::invalid_argument("sums are not text; name a file with -o, or add --reveal");
  Sums sums = read_sums(options.files.front(), options.names);
  for (const std::string& path : std::span(options.files).subspan(1))
    sums.add(read_sums(path, options.names));

  shares::ShareWriter writer(output.sink(), sums.header());
  std::size_t messages = 0;
  for (const shares::ShareRecord& record : sums.records()) {
    writer.write(record);
    messages += record.count;
  }
  writer.finish();
  output.commit();
  fmt::print(stderr, "Party {} summed {} messages about {} objects\n", sums.header().party, messages,
             sums.records().size());
  return kDone;
}

ExitCode reveal(const CombineOptions& options, host::OutputFile& output) {
  const Runtime runtime(options.common.runtime);
  std::vector<Sums> all;
  all.reserve(options.files.size());
  for (const std::string& path : options.files) all.push_back(read_sums(path, options.names));
  std::vector<shares::ShareRecord> totals = Sums::reveal(all);
  std::vector<shares::InformationForm> forms;
  int columns_dim = 0;
  for (shares::ShareRecord& total : totals) {
    columns_dim = std::max(columns_dim, static_cast<int>(total.form.dim));
    forms.push_back(std::move(total.form));
  }
  const std::vector<shares::Revealed> fused = shares::from_information(runtime, forms, options.min_count);
  const shares::ShareHeader& header = all.front().header();

  host::EstimateWriter table(output.sink(),
                             {.format = options.output.format(),
                              .columns_dim = columns_dim,
                              .names = header.names_columns ? header.names : std::vector<std::string>()},
                             {"object", "count"});
  table.write_header();
  std::size_t set_aside = 0;
  bool withholds = false;
  for (std::size_t i = 0; i < totals.size(); ++i) {
    const auto& [status, estimate, withheld] = fused[i];
    if (status == Status::ok)
      table.write({totals[i].object, std::uint64_t{totals[i].count}}, host::view_of(estimate));
    if (status != Status::ok)
      fmt::print(stderr, "object {}: {}\n", host::in_quotes(totals[i].object), to_string(status));
    for (const std::size_t axis : std::span(withheld).first(status == Status::ok ? withheld.size() : 0))
      fmt::print(stderr, "object {}: axis {} is withheld\n", host::in_quotes(totals[i].object),
                 header.names.empty() ? std::to_string(axis) : header.names[axis]);
    set_aside += status != Status::ok ? 1 : 0;
    withholds = withholds || !withheld.empty();
  }
  output.commit();
  fmt::print(stderr, "{} objects: {} fused, {} set aside\n", totals.size(), totals.size() - set_aside,
             set_aside);
  if (withholds) {
    fmt::print(stderr,
               "What fewer than {} messages measured is withheld, since it would give them away. --min-count "
               "1 reveals it.\n",
               options.min_count);
  }
  return set_aside == 0 && !withholds ? kDone : kRowsSetAside;
}

}  // namespace

Command combine_command() {
  const auto options = std::make_shared<CombineOptions>();
  const std::vector<Flag> own{
      {"FILE", &options->files, "One party's shares or, with --reveal, every party's sums"},
      {"--reveal", &options->reveal, "Write the information fusion of each object"},
      {"--min-count", &options->min_count, "Reveal only what at least so many messages measured"},
      {"--names", &options->names, "Name the axes of the files that only number them"}};
  return {.name = "combine",
          .summary = "Sums one party's shares, or reveals the fusion from every party's sums",
          .examples = {"fusegrad combine ours/share-0 theirs/share-0 -o sum-0",
                       "fusegrad combine --reveal sum-0 sum-1 sum-2"},
          .flags = flags_of(options->common, flags_of(options->output, own)),
          .required = {"FILE"},
          .run = [options] {
            check_names(options->files, {&options->output.path, 1});
            if (options->min_count < 1) throw std::invalid_argument("--min-count must be 1 or more");
            host::OutputFile output(options->output.path, !options->reveal);
            return options->reveal ? reveal(*options, output) : sum(*options, output);
          }};
}

}  // namespace fusegrad::cli
