#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <exception>
#include <new>
#include <stdexcept>
#include <system_error>

#include <fcntl.h>
#include <unistd.h>

#include "host/cli/batch_flags.hpp"
#include "host/cli/command.hpp"
#include "host/storage/output_file.hpp"

namespace fusegrad::cli {
namespace {

ExitCode run(int argc, char** argv) {
  const std::array commands{gradients_command(), fuse_command(),      track_command(), transform_command(),
                            associate_command(), calibrate_command(), score_command(), serve_command(),
                            share_command(),     combine_command(),   demo_command(),  info_command(),
                            bench_command()};
  const ExitCode code = dispatch(commands, costs_help() + '\n' + rules_help(), argc, argv);
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write standard output");
  return code;
}

ExitCode report(const char* cause, ExitCode code) {
  std::fprintf(stderr, "fusegrad: %s\n", cause);
  return code;
}

/// A closed standard stream leaves its number to the next file that is opened, which would then get that
/// stream's text. Its stand-in is open the wrong way round, so that reading input or writing results fails.
void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", stream == STDOUT_FILENO ? O_RDONLY : O_WRONLY);
  }
}

/// As the signal itself would, but leaves no unfinished file.
void end_by(int signal) {
  host::OutputFile::remove_drafts();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace
}  // namespace fusegrad::cli

int main(int argc, char** argv) {
  namespace cli = fusegrad::cli;
  cli::reserve_standard_streams();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A quota is then an error, like a full disk.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    if (std::signal(signal, cli::end_by) == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup
  }
  try {
    return cli::run(argc, argv);
  } catch (const std::invalid_argument& error) {
    return cli::report(cli::with_flags(error.what()).c_str(), cli::kWrongUsage);
  } catch (const std::bad_alloc&) {
    return cli::report("out of memory", cli::kFailed);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::broken_pipe) cli::end_by(SIGPIPE);  // As `head` expects
    return cli::report(error.what(), cli::kFailed);
  } catch (const std::exception& error) {
    return cli::report(cli::with_flags(error.what()).c_str(), cli::kFailed);
  }
}
