#include "host/io/result_writers.hpp"

#include "host/wire/json.hpp"
#include "host/wire/json_writer.hpp"

namespace fusegrad::host {
namespace {

void end_line(wire::JsonWriter& object, std::string& line, const TextSink& sink) {
  object.close();
  sink(line += '\n');
  line.clear();
}

}  // namespace

void GradientWriter::write_header() {
  if (style_.format != Format::csv) return;
  table_.texts({"receiver", "object", "channel", "counter", "cost"});
  table_.estimate_header("grad_", style_.columns_dim);
  table_.end_row();
}

void GradientWriter::write(const Answered& message, const Channel& channel, const GradientView& result) {
  const auto dim = static_cast<int>(result.grad_mean.size());
  if (style_.format == Format::csv) {
    table_.texts({message.sender, message.object, channel.name});
    table_.integer(message.counter);
    table_.number(result.cost, style_.precision);
    table_.vector(result.grad_mean, style_.columns_dim, style_.precision);
    table_.matrix(result.grad_cov, dim, style_.columns_dim, style_.precision);
    table_.end_row();
    return;
  }
  wire::JsonWriter object(line_, "gradient");
  object.text("sender", message.sender);
  object.text("receiver", message.sender);
  object.text("object", message.object);
  object.integer("counter", message.counter);
  if (message.epoch != 0) object.integer("epoch", message.epoch);
  object.text("channel", channel.name);
  object.text("mode", wire::name_of(channel.mode));
  object.number("cost", result.cost, style_.precision);
  object.vector("gradient", result.grad_mean, style_.precision);
  object.matrix("grad_cov", result.grad_cov, dim, style_.precision);
  end_line(object, line_, sink_);
}

FusedWriter::FusedWriter(TextSink sink, const TableStyle& style, std::string_view key)
    : sink_(std::move(sink)), style_(style), key_(key) {
  if (style_.format != Format::csv) return;
  table_.texts({key_, "count"});
  table_.estimate_header("", style_.columns_dim);
  table_.end_row();
}

void FusedWriter::write(std::string_view id, std::uint64_t count, EstimateView fused) {
  if (style_.format == Format::csv) {
    table_.text(id);
    table_.integer(count);
    table_.vector(fused.mean, style_.columns_dim, Precision::f64);
    table_.matrix(fused.cov, fused.dim(), style_.columns_dim, style_.precision);
    table_.end_row();
    return;
  }
  wire::JsonWriter object(line_, "info");
  object.text(key_, id);
  object.integer("count", count);
  object.vector("mean", fused.mean, Precision::f64);
  object.matrix("cov", fused.cov, fused.dim(), style_.precision);
  end_line(object, line_, sink_);
}

}  // namespace fusegrad::host
