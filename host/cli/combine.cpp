#include <algorithm>
#include <memory>
#include <stdexcept>

#include <fmt/format.h>

#include "host/cli/batch_flags.hpp"
#include "host/cli/command.hpp"
#include "host/io/input_file.hpp"
#include "host/shares/sums.hpp"

namespace fusegrad::cli {
namespace {

using shares::Sums;

struct CombineOptions {
  std::vector<std::string> files;
  bool reveal = false;
  OutputOptions output;
  host::Options common{host::kForRuntime};
};

Sums read_sums(const std::string& path) {
  host::InputFile file(path);
  return {path, [&](std::span<char> bytes) { return file.read(bytes); }};
}

ExitCode sum(const CombineOptions& options, host::OutputFile& output) {
  if (options.output.chosen_format)
    throw std::invalid_argument("--format is for --reveal; sums have one format");
  if (output.is_terminal())
    throw std::invalid_argument("sums are not text; name a file with -o, or add --reveal");
  Sums sums = read_sums(options.files.front());
  for (const std::string& path : std::span(options.files).subspan(1)) sums.add(read_sums(path));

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
  std::ranges::transform(options.files, std::back_inserter(all), read_sums);
  std::vector<shares::ShareRecord> totals = Sums::reveal(all);
  std::vector<shares::InformationForm> forms;
  int columns_dim = 0;
  for (shares::ShareRecord& total : totals) {
    columns_dim = std::max(columns_dim, static_cast<int>(total.form.dim));
    forms.push_back(std::move(total.form));
  }
  const std::vector<shares::Revealed> fused = shares::from_information(runtime, forms);

  host::EstimateWriter table(output.sink(), {.format = options.output.format(), .columns_dim = columns_dim},
                             {"object", "count"});
  table.write_header();
  std::size_t set_aside = 0;
  for (std::size_t i = 0; i < totals.size(); ++i) {
    if (fused[i].status == Status::ok) {
      table.write({totals[i].object, std::uint64_t{totals[i].count}}, host::view_of(fused[i].estimate));
    } else {
      fmt::print(stderr, "object {:?}: {}\n", totals[i].object, to_string(fused[i].status));
      ++set_aside;
    }
  }
  output.commit();
  fmt::print(stderr, "{} objects: {} fused, {} set aside\n", totals.size(), totals.size() - set_aside,
             set_aside);
  return set_aside == 0 ? kDone : kRowsSetAside;
}

}  // namespace

Command combine_command() {
  const auto options = std::make_shared<CombineOptions>();
  const std::vector<Flag> own{
      {"FILE", &options->files, "One party's shares or, with --reveal, every party's sums"},
      {"--reveal", &options->reveal, "Write the information fusion of each object"}};
  return {.name = "combine",
          .summary = "Sums one party's shares, or reveals the fusion from every party's sums",
          .examples = {"fusegrad combine ours/share-0 theirs/share-0 -o sum-0",
                       "fusegrad combine --reveal sum-0 sum-1 sum-2"},
          .flags = flags_of(options->common, flags_of(options->output, own)),
          .required = {"FILE"},
          .run = [options] {
            check_names(options->files, {&options->output.path, 1});
            host::OutputFile output(options->output.path);
            return options->reveal ? reveal(*options, output) : sum(*options, output);
          }};
}

}  // namespace fusegrad::cli
