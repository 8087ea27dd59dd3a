#include "codegen/nvrtc.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "codegen/environment.hpp"
#include "codegen/expression.hpp"
#include "codegen/ptxas_log.hpp"
#include "codegen/shared_library.hpp"
#include "codegen/user_source.hpp"
#include "rudajit/error.hpp"

#define RUDAJIT_NVRTC(name) library_.function<decltype(name)>(#name)

namespace rudajit {
namespace {

std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers(strings.size());
  std::ranges::transform(strings, pointers.begin(), &std::string::c_str);
  return pointers;
}

class Nvrtc final : public Compiler {
 public:
  explicit Nvrtc(const std::string& name) : library_(name) {
    check(RUDAJIT_NVRTC(nvrtcVersion)(&major_, &minor_));
    if (major_ < oldest_cuda) throw Error(path() + " is " + version() + ", but rudajit needs 12.0 or later");
    // NVRTC opens this by its bare name, which fails unless its folder is on the search path or it is open already.
    const SharedLibrary builtins(folder_of(path()) + "/libnvrtc-builtins.so." + number());

    int count = 0;
    check(RUDAJIT_NVRTC(nvrtcGetNumSupportedArchs)(&count));
    architectures_.resize(count);
    check(RUDAJIT_NVRTC(nvrtcGetSupportedArchs)(architectures_.data()));
  }

  [[nodiscard]] std::string version() const override { return "NVRTC " + number(); }
  [[nodiscard]] std::string path() const override { return library_.path(); }
  [[nodiscard]] int cuda_major() const override { return major_; }

  [[nodiscard]] Compiled compile(const Variant& variant, const Source& source, Output output) const override {
    require_support(variant.target);
    std::vector<std::string> options = nvrtc_options(variant.target);
    options.emplace_back("--ptxas-options=-v");
    // NVRTC's own cache would drop the assembler's log.
    if (std::pair(major_, minor_) >= std::pair(12, 9)) options.emplace_back("--no-cache");

    const Program program = create_program(source);
    const std::string entry = variant.kernel->user != nullptr ? variant.kernel->user->source->entry_address() : "";
    if (!entry.empty()) check(RUDAJIT_NVRTC(nvrtcAddNameExpression)(program.get(), entry.c_str()));
    const nvrtcResult result =
        RUDAJIT_NVRTC(nvrtcCompileProgram)(program.get(), static_cast<int>(options.size()), c_strings(options).data());

    Compiled compiled{.compiler = version(), .cuda_major = major_};
    read_ptxas_log(fetch_text(program, RUDAJIT_NVRTC(nvrtcGetProgramLogSize), RUDAJIT_NVRTC(nvrtcGetProgramLog)),
                   compiled);
    if (result != NVRTC_SUCCESS) {
      throw_compile_error(variant, compiled.warnings + '\n' + RUDAJIT_NVRTC(nvrtcGetErrorString)(result));
    }
    compiled.code = output == Output::binary
                        ? fetch(program, RUDAJIT_NVRTC(nvrtcGetCUBINSize), RUDAJIT_NVRTC(nvrtcGetCUBIN))
                        : fetch_text(program, RUDAJIT_NVRTC(nvrtcGetPTXSize), RUDAJIT_NVRTC(nvrtcGetPTX));
    if (!entry.empty()) {
      const char* symbol = nullptr;
      check(RUDAJIT_NVRTC(nvrtcGetLoweredName)(program.get(), entry.c_str(), &symbol));
      compiled.symbol = symbol;
    }
    return compiled;
  }

 private:
  using Program = std::shared_ptr<std::remove_pointer_t<nvrtcProgram>>;
  using GetSize = nvrtcResult(nvrtcProgram, std::size_t*);
  using GetBytes = nvrtcResult(nvrtcProgram, char*);

  [[nodiscard]] std::string number() const { return std::to_string(major_) + '.' + std::to_string(minor_); }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) throw Error(path() + " failed: " + RUDAJIT_NVRTC(nvrtcGetErrorString)(result));
  }

  void require_support(const Target& target) const {
    if (std::ranges::find(architectures_, target.sm) != architectures_.end()) return;
    std::string known;
    for (const int sm : architectures_) known += " sm_" + std::to_string(sm);
    throw Error(version() + " cannot compile for " + target.name() + ", only for" + known +
                ". Name another NVRTC in RUDAJIT_NVRTC");
  }

  [[nodiscard]] Program create_program(const Source& source) const {
    std::vector<std::string> paths;
    std::vector<std::string> texts;
    for (const TemplateFile& file : source.includes) {
      paths.emplace_back(file.path);
      texts.emplace_back(file.text);
    }
    const auto destroy = RUDAJIT_NVRTC(nvrtcDestroyProgram);
    nvrtcProgram program = nullptr;
    check(RUDAJIT_NVRTC(nvrtcCreateProgram)(&program, source.main.c_str(), std::string(Source::main_path).c_str(),
                                            static_cast<int>(paths.size()), c_strings(texts).data(),
                                            c_strings(paths).data()));
    return {program, [destroy](nvrtcProgram finished) { destroy(&finished); }};
  }

  [[nodiscard]] std::string fetch(const Program& program, GetSize* get_size, GetBytes* get_bytes) const {
    std::size_t size = 0;
    check(get_size(program.get(), &size));
    std::string bytes(size, '\0');
    check(get_bytes(program.get(), bytes.data()));
    return bytes;
  }

  [[nodiscard]] std::string fetch_text(const Program& program, GetSize* get_size, GetBytes* get_bytes) const {
    std::string text = fetch(program, get_size, get_bytes);
    std::erase(text, '\0');
    return text;
  }

  SharedLibrary library_;
  int major_ = 0;
  int minor_ = 0;
  std::vector<int> architectures_;
};

std::unique_ptr<Nvrtc> open_chosen(const std::string& name, int max_cuda) {
  try {
    auto nvrtc = std::make_unique<Nvrtc>(name);
    if (nvrtc->cuda_major() <= max_cuda) return nvrtc;
    throw Error(name + " is " + nvrtc->version() + ", but the driver loads cubins up to CUDA " +
                std::to_string(max_cuda));
  } catch (const Error& error) {
    throw Error(std::string("RUDAJIT_NVRTC: ") + error.what());
  }
}

std::unique_ptr<Nvrtc> open_newest(int max_cuda) {
  // The empty folder is the system's search, which also finds a copy that the program has opened itself.
  std::vector<std::string> folders{"", RUDAJIT_NVRTC_FOLDER "/", "/usr/local/cuda/lib64/"};
  if (const std::string home = environment("CUDA_HOME"); !home.empty()) {
    folders.insert(folders.begin(), home + "/lib64/");
  }
  std::string reasons;
  for (int major = max_cuda; major >= oldest_cuda; --major) {
    for (const std::string& folder : folders) {
      try {
        return std::make_unique<Nvrtc>(folder + "libnvrtc.so." + std::to_string(major));
      } catch (const Error& error) {
        reasons.append("\n  ").append(error.what());
      }
    }
  }
  throw Error("found no NVRTC of CUDA " + std::to_string(max_cuda) +
              " or older. Install the CUDA toolkit or NVIDIA's nvidia-cuda-nvrtc wheel, and name its libnvrtc.so in "
              "RUDAJIT_NVRTC. Tried:" +
              reasons);
}

}  // namespace

std::vector<std::string> nvrtc_options(const Target& target) {
  return {"--gpu-architecture=" + target.name(), "--std=c++20", "--device-as-default-execution-space", "--fmad=true"};
}

const Compiler& open_nvrtc(int max_cuda) {
  static std::mutex mutex;
  // Never destroyed: another thread may be compiling while the process exits.
  static auto& opened = *new std::map<std::pair<std::string, int>, std::unique_ptr<Nvrtc>>;
  const std::string chosen = environment("RUDAJIT_NVRTC");
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Nvrtc>& nvrtc = opened[{chosen, max_cuda}];
  if (!nvrtc) nvrtc = chosen.empty() ? open_newest(max_cuda) : open_chosen(chosen, max_cuda);
  return *nvrtc;
}

}  // namespace rudajit
