#include "cli/line_editor.h"

#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>
#include <utility>

namespace rung {
namespace {

// Bracketed paste: when asked, a terminal puts these marks around pasted text.
constexpr const char* kMarkPastes = "\033[?2004h";
constexpr const char* kStopMarkingPastes = "\033[?2004l";
constexpr const char* kPasteStart = "\033[200~";
constexpr std::wstring_view kPasteEnd = L"\033[201~";

/// The prompt stays on the terminal when the answers are redirected.
FILE* screen() {
  return isatty(STDOUT_FILENO) != 0 ? stdout : stderr;
}

void write_to_screen(const char* text) {
  std::fputs(text, screen());
  std::fflush(screen());
}

/// libedit drops every character that the locale lacks, and containers often set no locale.
void use_utf8_locale() {
  if (std::setlocale(LC_CTYPE, "") == nullptr ||
      std::string_view(nl_langinfo(CODESET)) != "UTF-8") {
    std::setlocale(LC_CTYPE, "C.UTF-8");
  }
}

const char* prompt(EditLine* /*editor*/) {
  return "> ";
}

/// Takes a paste as text, so that its line ends do not send it line by line.
unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  std::wstring pasted;
  bool follows_return = false;
  for (wchar_t character = 0; !pasted.ends_with(kPasteEnd);) {
    if (el_wgetc(editor, &character) != 1) {
      return CC_ERROR;
    }
    if (character != L'\n' || !follows_return) {
      pasted += character == L'\r' ? L'\n' : character;
    }
    follows_return = character == L'\r';
  }
  pasted.resize(pasted.size() - kPasteEnd.size());
  el_winsertstr(editor, pasted.c_str());
  return CC_REFRESH;
}

}  // namespace

LineEditor::LineEditor(std::filesystem::path history_path)
    : saved_history_(std::move(history_path)),
      history_(history_init(), history_end),
      editor_(nullptr, el_end) {
  use_utf8_locale();
  editor_.reset(el_init("rung", stdin, screen(), stderr));
  if (!editor_ || !history_) {
    throw std::bad_alloc();
  }
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, ChatHistory::kMaxLines);
  history(history_.get(), &event, H_SETUNIQUE, 1);
  for (const std::string& line : saved_history_.read()) {
    history(history_.get(), &event, H_ENTER, line.c_str());
  }

  EditLine* editor = editor_.get();
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_PROMPT, prompt);
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_HIST, history, history_.get());
  el_wset(editor, EL_ADDFN, L"rung-paste", L"Insert pasted text", insert_paste);
  el_set(editor, EL_BIND, kPasteStart, "rung-paste", nullptr);
  // Keys that shells have, and that libedit leaves unbound or binds otherwise.
  el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", nullptr);
  el_set(editor, EL_BIND, "\033[1;5C", "em-next-word", nullptr);
  el_set(editor, EL_BIND, "\033[1;5D", "ed-prev-word", nullptr);
  el_source(editor, nullptr);

  const char* terminal = std::getenv("TERM");
  marks_pastes_ =
      terminal != nullptr && std::string_view(terminal) != "dumb" && isatty(fileno(screen())) != 0;
}

std::optional<std::string> LineEditor::read() {
  // libedit would show the prompt first, and the terminal would mangle keys typed in between.
  el_set(editor_.get(), EL_PREP_TERM, 1);
  if (marks_pastes_) {
    write_to_screen(kMarkPastes);
  }
  int length = 0;
  const char* line = el_gets(editor_.get(), &length);
  const bool was_interrupted = line == nullptr && length < 0 && errno == EINTR;
  if (marks_pastes_) {
    write_to_screen(kStopMarkingPastes);
  }
  if (line != nullptr) {
    return line;
  }
  write_to_screen("\n");
  return was_interrupted ? std::optional<std::string>("") : std::nullopt;
}

void LineEditor::remember(const std::string& line) {
  HistEvent event;
  history(history_.get(), &event, H_ENTER, line.c_str());
  saved_history_.append(line);
}

}  // namespace rung
