// Runs Clang in memory: it reads the job's files and no others, and writes none.
#include "codegen/clang/module.hpp"

#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/MultiplexConsumer.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <pthread.h>

#include <csetjmp>
#include <mutex>
#include <tuple>

#include "codegen/clang/access_checks.hpp"
#include "codegen/clang/total_division.hpp"
#include "codegen/clang/trusted_casts.hpp"

namespace rudajit {
namespace {

// Clang counts on 8 MiB, which the caller's thread may not have.
constexpr std::size_t stack_bytes = std::size_t{16} << 20;

struct Attempt {
  ClangJob* job;
  std::jmp_buf escape;
};

thread_local Attempt* attempt = nullptr;

// LLVM ends the process if this returns. Jumping out abandons the failed compile's memory instead.
void on_fatal_error(void* /*unused*/, const char* reason, bool /*unused*/) {
  attempt->job->log.append("fatal error in LLVM: ").append(reason).append("\n");
  std::longjmp(attempt->escape, 1);
}

void initialize_llvm() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeX86AsmParser();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
  LLVMInitializeAArch64AsmParser();
  llvm::install_fatal_error_handler(on_fatal_error);
}

llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> files_of(const Source& source) {
  auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  std::ignore = files->setCurrentWorkingDirectory("/");
  files->addFile(Source::main_path, 0, llvm::MemoryBuffer::getMemBufferCopy(source.main));
  for (const TemplateFile& file : source.includes) {
    files->addFile("templates/" + std::string(file.path), 0, llvm::MemoryBuffer::getMemBufferCopy(file.text));
  }
  return files;
}

bool parse_options(const ClangJob& job, clang::CompilerInvocation& invocation, llvm::raw_ostream& log) {
  const std::string main_path(Source::main_path);
  std::vector<const char*> arguments{job.assembly ? "-S" : "-emit-obj", "-discard-value-names", "-Itemplates"};
  for (const std::string& option : job.options) arguments.push_back(option.c_str());
  arguments.push_back(main_path.c_str());

  clang::DiagnosticOptions options;
  clang::TextDiagnosticPrinter printer(log, options);
  clang::DiagnosticsEngine diagnostics(clang::DiagnosticIDs::create(), options, &printer, false);
  return clang::CompilerInvocation::CreateFromArgs(invocation, arguments, diagnostics);
}

void add_access_checks(llvm::PassBuilder& passes) {
  passes.registerOptimizerLastEPCallback([](llvm::ModulePassManager& last, llvm::OptimizationLevel,
                                            llvm::ThinOrFullLTOPhase) { last.addPass(AccessChecks()); });
}

void add_total_division(llvm::PassBuilder& passes) {
  passes.registerPipelineStartEPCallback(
      [](llvm::ModulePassManager& first, llvm::OptimizationLevel) { first.addPass(TotalDivision()); });
}

template <class Emit>
class Action final : public Emit {
 public:
  explicit Action(const ClangJob& job) : job_(job) {}

 private:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler,
                                                        llvm::StringRef file) override {
    std::vector<std::unique_ptr<clang::ASTConsumer>> consumers;
    if (job_.check_accesses) {
      consumers.push_back(std::make_unique<TrustedCasts>());
      compiler.getCodeGenOpts().PassBuilderCallbacks.emplace_back(add_access_checks);
    }
    if (job_.guard_divisions) compiler.getCodeGenOpts().PassBuilderCallbacks.emplace_back(add_total_division);
    consumers.push_back(Emit::CreateASTConsumer(compiler, file));
    return std::make_unique<clang::MultiplexConsumer>(std::move(consumers));
  }

  const ClangJob& job_;
};

template <class Emit>
bool execute(clang::CompilerInstance& compiler, const ClangJob& job) {
  Action<Emit> action(job);
  return compiler.ExecuteAction(action);
}

void compile(ClangJob& job) {
  llvm::raw_string_ostream log(job.log);
  auto invocation = std::make_shared<clang::CompilerInvocation>();
  if (!parse_options(job, *invocation, log)) return;

  llvm::SmallString<0> code;
  clang::TextDiagnosticPrinter printer(log, invocation->getDiagnosticOpts());
  clang::CompilerInstance compiler(invocation);
  compiler.setVirtualFileSystem(files_of(*job.source));
  compiler.createDiagnostics(&printer, false);
  compiler.setVerboseOutputStream(log);
  compiler.setOutputStream(std::make_unique<llvm::raw_svector_ostream>(code));

  job.succeeded = (job.assembly ? execute<clang::EmitAssemblyAction> : execute<clang::EmitObjAction>)(compiler, job);
  job.code = code.str();
}

void* compile_on_this_thread(void* job) {
  Attempt current{.job = static_cast<ClangJob*>(job), .escape = {}};
  attempt = &current;
  if (setjmp(current.escape) == 0) compile(*current.job);
  attempt = nullptr;
  return nullptr;
}

}  // namespace
}  // namespace rudajit

const char* rudajit_clang_version() { return "Clang " LLVM_VERSION_STRING; }

// A thread of its own also keeps what an abandoned compile leaves in LLVM's thread-local state from the next one.
void rudajit_clang_compile(rudajit::ClangJob& job) {
  static std::once_flag initialized;
  std::call_once(initialized, rudajit::initialize_llvm);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, rudajit::stack_bytes);
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, rudajit::compile_on_this_thread, &job) == 0) {
    pthread_join(thread, nullptr);
  } else {
    job.log = "cannot start a thread for the compiler";
  }
  pthread_attr_destroy(&attributes);
}
