/// Recursive descent, over this grammar:
///
///     model   = [ name "=" sum ] { ";" [ name "=" sum ] }
///     sum     = product { ("+" | "-") product }
///     product = signed { ("*" | "/") signed }
///     signed  = ("-" | "+") signed | postfix [ "^" signed ]
///     postfix = primary { "'" | "[" index [ "," index ] "]" }
///     primary = number | name | name "(" sum { "," sum } ")" | "(" sum ")"
#include "engine/compiler/parser.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <numbers>
#include <set>
#include <utility>

#include "engine/compiler/operators.hpp"
#include "fusegrad/cost.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::engine {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

bool among(char c, std::string_view some) { return some.find(c) != std::string_view::npos; }

class Parser {
 public:
  Parser(std::string_view source, Graph& graph, Program& program)
      : source_(source), graph_(graph), program_(program) {
    names_ = {{"m", {graph.make(Op::mean), Shape::column}},
              {"t", {graph.make(Op::target_mean), Shape::column}},
              {"e", {graph.make(Op::error), Shape::column}},
              {"S", {graph.make(Op::cov), Shape::matrix}},
              {"T", {graph.make(Op::target_cov), Shape::matrix}}};
    for (std::size_t index = 0; index < costs().size(); ++index) {
      std::string name(costs()[index].name);
      std::ranges::replace(name, '-', '_');
      built_ins_[name] = index;
    }
    for (int index = 0; const std::string& name : program.parameters) {
      if (built_ins_.contains(name) || !names_.try_emplace(name, graph.leaf(Op::number, index++)).second) {
        throw std::invalid_argument("a parameter cannot be named '" + name +
                                    "', which means something else in expressions");
      }
    }
    names_.try_emplace("pi", graph.literal(std::numbers::pi));
  }

  /// For a model, which knows only numbers.
  Parser(std::string_view source, Graph& graph, Program& program, const NamedNodes& known)
      : source_(source), graph_(graph), program_(program) {
    for (const auto& [name, id] : known) names_[name] = {id};
    names_.try_emplace("pi", graph.literal(std::numbers::pi));
  }

  NamedNodes assignments(const std::vector<std::string>& axes) {
    check_length();
    NamedNodes assigned;
    while (peek(), at_ < source_.size()) {
      if (accept(';')) continue;
      const std::size_t start = at_;
      const std::string name = word();
      if (name.empty() || !accept('=')) fail(at_, "expected an assignment, such as x = x + 1");
      if (std::ranges::count(axes, name) == 0)
        fail(start,
             "there is no axis named '" + name + "' to assign; the nearest is " + nearest_name(name, axes));
      if (assigned.contains(name))
        fail(start, name + " is assigned twice; every right side sees the old values");
      assigned[name] = sum().id;
      if (peek(); at_ < source_.size() && !accept(';'))
        fail(at_, source_[at_] == ')' ? "this ) closes nothing"
                                      : "expected an operator, or ; before the next assignment");
    }
    if (assigned.empty()) fail(0, "expected an assignment, such as x = x + 1");
    return assigned;
  }

  Graph::Id whole() {
    check_length();
    const Value value = sum();
    if (peek(); at_ < source_.size())
      fail(at_, source_[at_] == ')' ? "this ) closes nothing" : "expected an operator, such as *");
    if (value.shape != Shape::number)
      fail(0, "a cost must be a number, and this is " + describe(value.shape));
    check_for_misspelt_parameters();
    return value.id;
  }

 private:
  [[noreturn]] void fail(std::size_t position, const std::string& cause) const {
    throw CompileError(source_, position + 1, cause);
  }

  void check_length() const {
    if (source_.size() > kLongestExpression)
      fail(kLongestExpression, "an expression has at most 4096 characters");
  }

  std::string word() {
    const std::size_t start =
        std::exchange(at_, std::min(source_.find_first_not_of(kNameCharacters, at_), source_.size()));
    return std::string(source_.substr(start, at_ - start));
  }

  template <class Build>
  [[nodiscard]] Value located(std::size_t position, const Build& build) const {
    try {
      return build();
    } catch (const ShapeError& error) {
      fail(position, error.cause);
    }
  }

  /// Passes over spaces. It gives 0 at the end.
  char peek() {
    at_ = std::min(source_.find_first_not_of(" \t\r\n", at_), source_.size());
    return at_ < source_.size() ? source_[at_] : '\0';
  }

  bool accept(char symbol) {
    if (peek() != symbol) return false;
    ++at_;
    return true;
  }

  void expect(char symbol) {
    if (!accept(symbol)) fail(at_, std::string("expected ") + symbol);
  }

  /// At an operator: applies it to `left` and the operand after it.
  Value operate(Value left, Value (Parser::*operand)()) {
    const std::size_t position = at_++;
    if (source_.substr(position).starts_with("**")) fail(position, "a power is written with ^");
    const Value right = (this->*operand)();
    return located(position, [&] { return apply_operator(graph_, source_[position], left, right); });
  }

  Value sum() {
    Value value = product();
    while (among(peek(), "+-")) value = operate(value, &Parser::product);
    return value;
  }

  Value product() {
    Value value = with_sign();
    while (among(peek(), "*/")) value = operate(value, &Parser::with_sign);
    return value;
  }

  Value with_sign() {
    if (depth_++ > kDeepestNesting) fail(at_, "an expression nests at most 64 deep");
    Value value{};
    if (accept('-')) {
      value = with_sign();
      value.id = graph_.negate(value.id);
    } else if (accept('+')) {
      value = with_sign();
    } else {
      value = postfix();
      if (peek() == '^') value = operate(value, &Parser::with_sign);
    }
    --depth_;
    return value;
  }

  Value postfix() {
    Value value = primary();
    while (among(peek(), "'[")) {
      const std::size_t position = at_++;
      if (source_[position] == '\'') {
        value = transposed(graph_, value);
        continue;
      }
      std::vector indices{index()};
      while (accept(',')) indices.push_back(index());
      expect(']');
      value = located(position, [&] { return element(graph_, value, indices); });
    }
    return value;
  }

  int index() {
    int axis = -1;
    if (among(peek(), kDigits)) read(axis);
    if (axis < 0 || axis >= kernels::kMaxLaneDim)
      fail(at_ - (axis < 0 ? 0 : 1), "expected an index from 0 to 31");
    program_.least_dim = std::max(program_.least_dim, axis + 1);
    return axis;
  }

  template <class Number>
  void read(Number& number) {
    const auto [end, error] = std::from_chars(source_.data() + at_, source_.data() + source_.size(), number);
    if (error != std::errc{}) fail(at_, "this is not a number, or it is out of range");
    at_ = end - source_.data();
  }

  Value primary() {
    if (accept('(')) {
      const Value value = sum();
      expect(')');
      return value;
    }
    if (among(peek(), kDigits) || peek() == '.') {
      double number = 0;
      read(number);
      return {graph_.literal(number)};
    }
    const std::size_t start = at_;
    const std::string name = word();
    if (name.empty()) fail(at_, "expected a number, a name or (");
    return accept('(') ? function(name, start) : named(name, start);
  }

  Value function(const std::string& name, std::size_t position) {
    const std::vector<std::string> known = function_names();
    if (std::ranges::count(known, name) == 0) {
      if (names_.contains(name) || built_ins_.contains(name))
        fail(position, name + " is not a function; write it without ( )");
      fail(position,
           "there is no function named '" + name + "'; the nearest is " + nearest_name(name, known));
    }
    std::vector arguments{sum()};
    while (accept(',')) arguments.push_back(sum());
    expect(')');
    return located(position, [&] { return apply_function(graph_, name, arguments); });
  }

  Value named(const std::string& name, std::size_t position) {
    used_.insert(name);
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    if (const auto found = built_ins_.find(name); found != built_ins_.end()) {
      if (costs()[found->second].of_group)
        fail(position, name + " is the cost of a group, which an expression cannot use");
      std::vector<std::size_t>& parts = program_.parts;
      if (std::ranges::count(parts, found->second) == 0) parts.push_back(found->second);
      return {graph_.leaf(Op::part_value,
                          static_cast<int>(std::ranges::find(parts, found->second) - parts.begin()))};
    }
    if (name == "innovation")
      fail(position, name + " is the cost of a message in its track, which an expression cannot use");
    std::vector<std::string> known = function_names();
    if (std::ranges::count(known, name) > 0)
      fail(position, name + " is a function, and needs its arguments in ( )");
    for (const auto& entry : built_ins_) known.insert(known.begin(), entry.first);
    for (const auto& entry : names_) known.insert(known.begin(), entry.first);
    fail(position, "unknown name '" + name + "'; the nearest is " + nearest_name(name, known) +
                       ". A parameter needs a value");
  }

  /// A spare parameter is harmless, unless a built-in cost is left with its default for want of it.
  void check_for_misspelt_parameters() {
    std::string defaulted;
    for (const std::size_t part : program_.parts) {
      const std::string own(costs()[part].parameter);
      used_.insert(own);
      if (!own.empty() && !names_.contains(own)) defaulted = own;
    }
    const auto spare = std::ranges::find_if(
        program_.parameters, [this](const std::string& name) { return !used_.contains(name); });
    if (spare == program_.parameters.end() || defaulted.empty()) return;
    throw std::invalid_argument("the expression has no parameter '" + *spare + "'; is " + defaulted +
                                " meant?");
  }

  std::string_view source_;
  Graph& graph_;
  Program& program_;
  std::map<std::string, Value> names_;
  std::map<std::string, std::size_t> built_ins_;
  std::set<std::string> used_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

Graph::Id parse(std::string_view source, Graph& graph, Program& program) {
  return Parser(source, graph, program).whole();
}

NamedNodes parse_model(std::string_view source, Graph& graph, const NamedNodes& known,
                       const std::vector<std::string>& axes) {
  Program unused;
  return Parser(source, graph, unused, known).assignments(axes);
}

std::vector<std::string> assigned_in(std::string_view model) {
  std::vector<std::string> names;
  for (std::size_t equals = model.find('='); equals != std::string_view::npos;
       equals = model.find('=', equals + 1)) {
    const std::string_view left = model.substr(0, model.substr(0, equals).find_last_not_of(" \t\r\n") + 1);
    names.emplace_back(left.substr(left.find_last_not_of(kNameCharacters) + 1));
  }
  return names;
}

}  // namespace fusegrad::engine
