// Reads what people paste into the search: a thread's header, a frame's line or a symbol.

// The first that fits says which thread is meant. Queries are in lower case.
const HEADERS = [
  /\b(?<word>lwp|tid)(?: = |[ =])(?<id>0x[\da-f]+|\d+)\b/,
  /^\W*(?:current |traceback for |switching to )?(?<word>thread) #?(?<id>0x[\da-f]+|\d+)\b(?: of (?<outerWord>rank|process) (?<outerId>\d+))?/,
];
const PYTHON_FRAME = /^(?:\(python\) |\(c\) )?file ".*", line \d+,? in (\S+)/;
// `#3  0x5f in `, "frame #3: 0x5f app`" and `3  app  0x5f `
const BEFORE_A_SYMBOL = /^(?:\* )?(?:(?:frame )?#\d+:?\s+|\d+\s+\S+\s+(?=0x))?(?:0x[\da-f]+\s+(?:in |- \d+ )?)?(?:[^\s`]+`)?/;
const AFTER_A_SYMBOL = /(?: at | from | ?\+ ?\d|@| \[).*/;

function headerIn(query) {
  return HEADERS.map((pattern) => query.match(pattern)?.groups).find(Boolean) ?? null;
}

// Tools differ in whether they print parameters, template arguments and the return type.
function bareName(symbol) {
  let name = symbol.toLowerCase().replace(/^<([\w:]+).*?>::/, "$1::"); // Rust's `<T as Trait>::`
  for (let last; name !== last; ) {
    last = name;
    name = name.replace(/<[^<>()]*>|\([^()]*\)|\[abi:\w+\]/g, "");
  }
  const words = name.replace(AFTER_A_SYMBOL, "").replace(/ (?:const|volatile|noexcept)\b| &+/g, "");
  return words.trim().split(" ").at(-1).replace(/:{4}/g, "::").replace(/^[:*&]+/, "");
}

// `_zn4bank8transferev` -> `bank::transfer`, as far as the first template argument or parameter.
function demangled(symbol) {
  const [prefix, isNested] = symbol.match(/^_?_z(n)?[kl]?(?=\d)/) ?? [];
  if (!prefix) return null;
  const scopes = [];
  let rest = symbol.slice(prefix.length);
  for (let length; (length = rest.match(/^\d+/)?.[0]) && (isNested || !scopes.length); ) {
    const end = length.length + Number(length);
    scopes.push(rest.slice(length.length, end));
    rest = rest.slice(end);
  }
  return scopes.join("::");
}

function symbolIn(query) {
  const symbol = query.match(PYTHON_FRAME)?.[1] ?? query.replace(BEFORE_A_SYMBOL, "");
  const name = demangled(symbol) ?? bareName(symbol);
  // Plain words are no symbol, and their last must not be taken for one.
  const isPlain = symbol === query && /^[a-z][\w ]*$/.test(query);
  return isPlain ? "" : name;
}
