// Links an ELF object into this process with JITLink, against the job's imports and nothing else.
#include "runtime/linker/module.hpp"

#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <unistd.h>

#include <algorithm>

namespace rudajit {
namespace {

namespace jitlink = llvm::jitlink;

/// Every step answers at once, so a link is over when jitlink::link returns.
class Context final : public jitlink::JITLinkContext {
 public:
  explicit Context(LinkJob& job) : JITLinkContext(nullptr), job_(job) {}

  jitlink::JITLinkMemoryManager& getMemoryManager() override {
    static auto& memory = *new jitlink::InProcessMemoryManager(getpagesize());
    return memory;
  }

  void lookup(const LookupMap& wanted, std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> next) override {
    jitlink::AsyncLookupResult found;
    for (const auto& [name, flags] : wanted) {
      const auto import =
          std::ranges::find_if(job_.imports, [&](const Import& offered) { return offered.matches(*name); });
      if (import == job_.imports.end()) {
        next->run(llvm::createStringError("it needs " + *name + ", which kernels cannot import"));
        return;
      }
      found[name] = {llvm::orc::ExecutorAddr::fromPtr(import->address), llvm::JITSymbolFlags::Exported};
    }
    next->run(std::move(found));
  }

  llvm::Error notifyResolved(jitlink::LinkGraph& graph) override {
    for (const jitlink::Symbol* symbol : graph.defined_symbols()) {
      if (!symbol->hasName()) continue;
      job_.linked.symbols[(*symbol->getName()).str()] = symbol->getAddress().toPtr<void*>();
    }
    for (const jitlink::Section& section : graph.sections()) {
      if (section.getMemLifetime() != llvm::orc::MemLifetime::Standard || section.empty()) continue;
      const jitlink::SectionRange range(section);
      job_.linked.sections[section.getName().str()] = {range.getStart().toPtr<std::byte*>(), range.getSize()};
    }
    return llvm::Error::success();
  }

  void notifyFinalized(jitlink::JITLinkMemoryManager::FinalizedAlloc memory) override { memory.release(); }
  void notifyFailed(llvm::Error error) override { job_.error = llvm::toString(std::move(error)); }

 private:
  LinkJob& job_;
};

}  // namespace
}  // namespace rudajit

void rudajit_link(rudajit::LinkJob& job) {
  const auto names = std::make_shared<llvm::orc::SymbolStringPool>();
  auto graph = llvm::jitlink::createLinkGraphFromObject(llvm::MemoryBufferRef(job.object, "kernel"), names);
  if (!graph) {
    job.error = llvm::toString(graph.takeError());
    return;
  }
  llvm::jitlink::link(std::move(*graph), std::make_unique<rudajit::Context>(job));
}
