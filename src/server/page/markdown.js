// Markdown to DOM nodes: the part of CommonMark that models write, with tables and strikethrough.
// Text only ever becomes text nodes, so HTML in a reply is shown and not obeyed.

const MAX_NESTING = 24; // Of quotes and lists, and of emphasis. Deeper markers stay text.

function element(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

// Inline text

// LaTeX is shown as it was written. Single dollars hug their formula, and no digit follows the
// second, so prices are not one. Spaces may lie inside both, around what is plainly a formula.
const FORMULA = [
  /\\\([^]*?\\\)/,
  /\\\[[^]*?\\\]/,
  /\\begin\{(?<environment>[a-zA-Z]+\*?)\}[^]*?\\end\{\k<environment>\}/,
  /\$\$(?:\\[^]|[^\\`])+?\$\$/,
  /\$(?![\s$])(?:\\[^]|[^\\$`])+(?<!\s)\$(?!\d)/,
  /\$ (?=[^$\n]*[\\_^=])(?:\\.|[^\\$`\n])+ \$(?!\d)/,
].map((pattern) => pattern.source).join("|");

const INLINE = new RegExp(
  [
    new RegExp(`(?<formula>${FORMULA})`),
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`+)(?!`)(?<code>[^]*?[^`])\k<ticks>(?!`)/,
    /!?\[(?<label>(?:[^[\]]|\[[^[\]]*\])*)\]\((?<target>(?:[^\s()]|\([^\s()]*\))*)(?: +"[^"]*")?\)/,
    /<(?<angled>https?:\/\/[^\s<>]+)>/,
    /\b(?<bare>https?:\/\/(?:[^\s<>()`]|\([^\s<>()]*\))*(?:[\w/=#-](?<!_)|\([^\s<>()]*\)))/,
    /(?<lineBreak>\\?\n|<br ?\/?>)/,
    /(?<run>\*+|_+|~~)/,
  ].map((pattern) => pattern.source).join("|"),
  "g",
);

function link(target, children) {
  return element("a", children, { href: target, title: target, target: "_blank", rel: "noreferrer" });
}

// CommonMark's flanking rules, from the characters on either side of a run of markers.
function describeRun(run, before = " ", after = " ") {
  const isSpace = (character) => /\s/.test(character);
  const isMark = (character) => /[\p{P}\p{S}]/u.test(character);
  const leansOn = (near, far) => !isSpace(near) && (!isMark(near) || isSpace(far) || isMark(far));
  const [left, right] = [leansOn(after, before), leansOn(before, after)];
  const inWords = run[0] !== "_";
  return {
    node: new Text(run),
    marker: run[0],
    length: run.length,
    opens: left && (inWords || !right || isMark(before)),
    closes: right && (inWords || !left || isMark(after)),
  };
}

// CommonMark's rule of three keeps `*a**b**c*` from closing early.
function canPair(opener, closer) {
  const ambiguous = (opener.closes || closer.opens) && (opener.length + closer.length) % 3 === 0;
  return opener.marker === closer.marker && (!ambiguous || closer.length % 3 === 0);
}

// Wraps what lies between `closer`, the last node of its parent, and the openers that it matches.
function closeEmphasis(openers, closer) {
  while (closer.node.length > 0) {
    const index = openers.findLastIndex((opener) => canPair(opener, closer));
    if (index < 0) return;
    const start = openers[index].node;
    const used = Math.min(2, start.length, closer.node.length);
    const span = element(closer.marker === "~" ? "s" : used === 2 ? "strong" : "em");
    while (start.nextSibling !== closer.node) span.append(start.nextSibling);
    start.after(span);
    start.deleteData(0, used);
    closer.node.deleteData(0, used);
    openers.length = start.length > 0 ? index + 1 : index;
  }
}

// A picture becomes a link, since showing it would tell its host what the model wrote.
function inlineNode(match, inLink) {
  const { formula, escaped, code, label, target, angled, bare, lineBreak } = match.groups;
  if (formula) return element("span", [formula], { className: "formula" });
  if (escaped) return escaped;
  if (lineBreak) return element("br");
  if (code) return element("code", [code.replaceAll("\n", " ").replace(/^ (.+) $/, "$1")]);
  const address = target ?? angled ?? bare;
  if (inLink || !/^(https?:\/\/|mailto:)/i.test(address)) return match[0];
  return link(address, [label ? renderInline(label, true) : address]);
}

function renderInline(text, inLink = false) {
  const out = new DocumentFragment();
  const openers = [];
  let done = 0;
  for (const match of text.matchAll(INLINE)) {
    out.append(text.slice(done, match.index));
    done = match.index + match[0].length;
    if (!match.groups.run) {
      out.append(inlineNode(match, inLink));
      continue;
    }
    const run = describeRun(match[0], text[match.index - 1], text[done]);
    out.append(run.node);
    if (run.closes) closeEmphasis(openers, run);
    if (run.opens && run.node.length > 0 && openers.length < MAX_NESTING) openers.push(run);
  }
  out.append(text.slice(done));
  return out;
}

// Blocks. Each reader takes the lines, where to start and the depth, and returns a node and
// where it ended, or nothing if the block is not its kind.

const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*?)(?: #+)? *$/;
const RULE = /^ {0,3}([-*_]) *(?:\1 *){2,}$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)])( {1,4}|$)/;

const isBlank = (line) => line.trim() === "";
const indentOf = (line) => line.search(/[^ ]|$/);
const dedent = (line, width) => line.slice(Math.min(width, indentOf(line)));
const startsBlock = (line) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((kind) => kind.test(line));

// The line after the one at `at`, or after the formula that it opens. A formula's lines may be
// blank, or look like a list or a table.
function afterLine(lines, at) {
  const rest = lines[at].replace(INLINE, (found) => (["\\[", "*"].includes(found) ? found : "x")).trim();
  const opener = /^(?:\$\$|\\\[|\\begin\{[a-zA-Z]+\*?\})/.exec(rest)?.[0] ?? /(?<=: )\$\$$|\\\[$/.exec(rest)?.[0];
  if (!opener || (ITEM.test(lines[at]) && opener === "$$")) return at + 1;
  const closer = opener.replace("[", "]").replace("\\begin", "\\end");
  for (let end = at + 1; end < lines.length && !FENCE.test(lines[end]); end++) {
    if (lines[end].includes(closer)) return end + 1;
  }
  return at + 1;
}

// A fence that is still open, as it is while streaming, runs to the end.
function readCode(lines, start) {
  const [, indent, fence, language] = FENCE.exec(lines[start]) ?? [];
  if (!fence) return;
  const closing = new RegExp(`^ {0,${indent.length + 3}}${fence}+ *$`);
  let end = start + 1;
  while (end < lines.length && !closing.test(lines[end])) end++;
  const text = lines.slice(start + 1, end).map((line) => dedent(line, indent.length)).join("\n");
  const copy = element("button", ["Copy"], { type: "button", ariaLabel: "Copy code" });
  const title = element("div", [element("span", [language]), copy], { className: "row" });
  const body = element("pre", [element("code", [text])], { tabIndex: 0 });
  return [element("div", [title, body], { className: "code" }), end + 1];
}

function readHeading(lines, start) {
  const [, level, text] = HEADING.exec(lines[start]) ?? [];
  if (level) return [element(`h${level.length}`, [renderInline(text)]), start + 1];
}

function readRule(lines, start) {
  if (RULE.test(lines[start])) return [element("hr"), start + 1];
}

function readQuote(lines, start, depth) {
  let end = start;
  while (end < lines.length && QUOTE.test(lines[end])) end++;
  if (end === start || depth >= MAX_NESTING) return;
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return [element("blockquote", renderBlocks(inner, depth + 1)), end];
}

// Models indent carelessly, so two spaces past the marker are enough to stay in an item.
function readItem(lines, start, depth) {
  const [marker, indent] = ITEM.exec(lines[start]);
  const inner = [lines[start].slice(marker.length)];
  let end = start + 1;
  while (end < lines.length) {
    const line = lines[end];
    const continues = !isBlank(lines[end - 1]) && !startsBlock(line);
    if (!isBlank(line) && indentOf(line) < indent.length + 2 && !continues) break;
    for (const next = afterLine(lines, end); end < next; end++) inner.push(dedent(lines[end], marker.length));
  }
  return [element("li", renderBlocks(inner, depth + 1)), end];
}

function readList(lines, start, depth) {
  const markerAt = (at) => (RULE.test(lines[at] ?? "") ? undefined : ITEM.exec(lines[at] ?? "")?.[2]);
  const first = markerAt(start);
  if (!first || depth >= MAX_NESTING) return;
  const list = element(first.length > 1 ? "ol" : "ul");
  if (first.length > 1 && parseInt(first) !== 1) list.start = parseInt(first);
  let end = start;
  while (markerAt(end)?.at(-1) === first.at(-1)) {
    const [item, next] = readItem(lines, end, depth);
    list.append(item);
    end = next;
  }
  return [list, end];
}

const BAR = /\\\||\|/g;
const BAR_OR_FORMULA = new RegExp(`${FORMULA}|${BAR.source}`, "g");

function splitRow(line, marks) {
  const row = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  const marked = row.replace(marks, (found) => (found === "|" ? "\n" : found === "\\|" ? "|" : found));
  return marked.split("\n").map((cell) => cell.trim());
}

// A bar in a formula belongs to it, unless the row would then lack cells.
function cellsOf(line, columns) {
  const cells = splitRow(line, BAR_OR_FORMULA);
  return cells.length >= columns ? cells : splitRow(line, BAR);
}

function startsTable(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return false;
  const rules = splitRow(lines[at + 1], BAR);
  return rules.length === cellsOf(lines[at], rules.length).length && rules.every((rule) => /^:?-+:?$/.test(rule));
}

function readTable(lines, start) {
  if (!startsTable(lines, start)) return;
  const rules = splitRow(lines[start + 1], BAR);
  const row = (line, tag) => {
    const cells = cellsOf(line, rules.length);
    while (cells.length < rules.length) cells.push("");
    return element("tr", cells.map((text, column) => {
      const cell = element(tag, [renderInline(text)]);
      if (rules[column]?.endsWith(":")) cell.className = rules[column][0] === ":" ? "center" : "right";
      return cell;
    }));
  };
  let end = start + 2;
  while (end < lines.length && lines[end].includes("|")) end++;
  const head = element("thead", [row(lines[start], "th")]);
  const body = element("tbody", lines.slice(start + 2, end).map((line) => row(line, "td")));
  return [element("div", [element("table", [head, body])], { className: "table", tabIndex: 0 }), end];
}

function readParagraph(lines, start) {
  const interrupts = (at) => isBlank(lines[at]) || startsBlock(lines[at]) || startsTable(lines, at);
  const kept = [];
  let end = start;
  do {
    kept.push(lines[end].trim());
    for (const next = afterLine(lines, end++); end < next; end++) kept.push(lines[end]);
  } while (end < lines.length && !interrupts(end));
  return [element("p", [renderInline(kept.join("\n"))]), end];
}

const READERS = [readCode, readHeading, readRule, readQuote, readList, readTable, readParagraph];

function renderBlocks(lines, depth) {
  const blocks = [];
  for (let at = 0; at < lines.length; ) {
    if (isBlank(lines[at])) {
      at++;
      continue;
    }
    let found;
    READERS.some((read) => (found = read(lines, at, depth)));
    blocks.push(found[0]);
    at = found[1];
  }
  return blocks;
}

// Blocks that have not changed stay in place, with their selection, focus and scroll position.
function showMarkdown(container, text) {
  const blocks = renderBlocks(text.split(/\r?\n/), 0);
  const old = [...container.children];
  blocks.forEach((block, index) => {
    if (!old[index]) container.append(block);
    else if (!old[index].isEqualNode(block)) old[index].replaceWith(block);
  });
  for (const extra of old.slice(blocks.length)) extra.remove();
}
