#include "cli/terminal/line_reader.h"

#include <histedit.h>
#include <langinfo.h>
#include <sys/stat.h>
#include <unistd.h>

// GCC and Clang each have their own way to tell.
#if defined(__SANITIZE_ADDRESS__)
#define CULET_FINDS_LEAKS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define CULET_FINDS_LEAKS
#endif
#endif

#ifdef CULET_FINDS_LEAKS
#include <sanitizer/lsan_interface.h>
#endif

#include <clocale>
#include <cstdio>
#include <sstream>

#include "base/error.h"
#include "base/memory.h"
#include "base/text_file.h"
#include "cli/terminal/input.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"

namespace culet {
namespace {

constexpr int kHistoryEntries = 1000;
// A terminal that is asked to marks what is pasted, so that its line ends need not send anything.
constexpr std::string_view kMarkPastes = "\x1b[?2004h";
constexpr std::string_view kStopMarkingPastes = "\x1b[?2004l";
constexpr const char* kPasteStart = "\\e[200~";
constexpr std::wstring_view kPasteEnd = L"\x1b[201~";

// libedit drops what is not ASCII unless the locale is UTF-8, and containers often set none.
void UseUtf8Locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) != nullptr &&
        std::string_view(nl_langinfo(CODESET)) == "UTF-8") {
      return;
    }
  }
}

unsigned char InsertPaste(EditLine* editor, int /*key*/) {
  std::wstring pasted;
  for (wchar_t c = 0; !pasted.ends_with(kPasteEnd); pasted += c) {
    if (el_wgetc(editor, &c) != 1) return CC_ERROR;
    if (c == L'\r') c = L'\n';
  }
  pasted.resize(pasted.size() - kPasteEnd.size());
  return pasted.empty() || el_winsertstr(editor, pasted.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
}

void AddPasteFunction(EditLine* editor) {
#ifdef CULET_FINDS_LEAKS
  const __lsan::ScopedDisabler ignore_leaks;  // libedit copies both strings and never frees them.
#endif
  el_set(editor, EL_ADDFN, "insert-paste", "Insert pasted text", InsertPaste);
}

class TerminalReader final : public LineReader {
 public:
  TerminalReader() {
    UseUtf8Locale();
    history_.reset(history_init());
    editor_.reset(el_init("culet", stdin, stderr, stderr));
    if (!history_ || !editor_) Fail("cannot start the line editor");
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, kHistoryEntries);
    history(history_.get(), &event, H_SETUNIQUE, 1);
    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_PROMPT, CurrentPrompt);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_HIST, history, history_.get());
    AddPasteFunction(editor);
    el_set(editor, EL_BIND, kPasteStart, "insert-paste", nullptr);
    el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_source(editor, nullptr);  // ~/.editrc
  }

  InputLine Read(const std::string& prompt) override {
    prompt_ = prompt;
    const InterruptScope interrupt(/*second_kills=*/false);
    const bool capable = IsCapableTerminal(Stream::kError);
    if (capable) Write(Stream::kError, kMarkPastes);
    int count = 0;
    const char* line = el_gets(editor_.get(), &count);
    if (capable) Write(Stream::kError, kStopMarkingPastes);
    if (line == nullptr) {
      Write(Stream::kError, "\n");
      return {Interrupted() ? InputLine::Kind::kInterrupt : InputLine::Kind::kEnd};
    }
    std::string text = line;
    if (text.ends_with('\n')) text.pop_back();
    return {.text = text};
  }

  void AddToHistory(const std::string& text) override {
    HistEvent event;
    history(history_.get(), &event, H_ENTER, text.c_str());
  }

  bool interactive() const override { return true; }

 private:
  static char* CurrentPrompt(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return static_cast<TerminalReader*>(self)->prompt_.data();
  }

  std::string prompt_;
  std::unique_ptr<History, void (*)(History*)> history_{nullptr, history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
};

// Decodes the whole at once, since a file may be UTF-16.
class FileReader final : public LineReader {
 public:
  InputLine Read(const std::string& /*prompt*/) override {
    InputLine line;
    if (!std::getline(lines_, line.text)) line.kind = InputLine::Kind::kEnd;
    return line;
  }

 private:
  std::istringstream lines_{ReadInput("-")};
};

// Reads no further than the line, since the writer may wait for our reply.
class PipeReader final : public LineReader {
 public:
  InputLine Read(const std::string& /*prompt*/) override {
    std::string bytes;
    int c = 0;
    while ((c = std::getchar()) != EOF && c != '\n') {
      bytes += static_cast<char>(c);
      if (bytes.size() > kMaxTextFileBytes) {
        Fail("a line of standard input is longer than {}", HumanBytes(kMaxTextFileBytes));
      }
    }
    if (c == EOF && bytes.empty()) return {InputLine::Kind::kEnd};
    if (bytes.ends_with('\r')) bytes.pop_back();
    return {.text = DecodeText(bytes, InputName("-"), ++lines_)};
  }

 private:
  int64_t lines_ = 0;
};

}  // namespace

std::unique_ptr<LineReader> OpenLineReader() {
  if (IsTerminal(Stream::kInput) && IsTerminal(Stream::kError)) {
    return std::make_unique<TerminalReader>();
  }
  struct stat status = {};
  if (fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode)) {
    return std::make_unique<FileReader>();
  }
  return std::make_unique<PipeReader>();
}

}  // namespace culet
