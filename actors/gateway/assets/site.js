// Every page works without this script. It adds autocomplete, auto-refresh and a keyboard shortcut.

const AUTOCOMPLETE_DEBOUNCE_MS = 70;
const REFRESH_INTERVAL_MS = 2000;

/** Makes the search box a combobox whose options are the gateway's completions. */
function enableAutocomplete(input) {
  const list = Object.assign(document.createElement('ul'), {
    id: 'completions',
    className: 'completions',
    hidden: true,
  });
  Object.assign(list, { role: 'listbox', ariaLabel: input.dataset.completions });
  Object.assign(input, { role: 'combobox', ariaAutoComplete: 'list', ariaExpanded: 'false' });
  input.setAttribute('aria-controls', list.id);
  input.form.append(list);
  let typedText = input.value;
  let selectedIndex = -1;
  let debounceTimer;

  function showCompletions(completions) {
    const createOption = (textContent, index) =>
      Object.assign(document.createElement('li'), { textContent, id: `completion-${index}`, role: 'option' });
    list.replaceChildren(...completions.map(createOption));
    list.hidden = completions.length === 0;
    input.ariaExpanded = String(!list.hidden);
    input.removeAttribute('aria-activedescendant');
    selectedIndex = -1;
  }

  /** Moves the selection cyclically by `step`. Index -1 selects no option, and restores `typedText`. */
  function moveSelection(step) {
    const options = [...list.children];
    selectedIndex = ((selectedIndex + 1 + step + options.length + 1) % (options.length + 1)) - 1;
    for (const [index, option] of options.entries()) option.ariaSelected = String(index === selectedIndex);
    input.setAttribute('aria-activedescendant', options[selectedIndex]?.id ?? '');
    input.value = options[selectedIndex]?.textContent ?? typedText;
  }

  async function fetchCompletions() {
    const requestedText = typedText;
    const [, completions = []] = await fetch(`/autocompleter?${new URLSearchParams({ q: requestedText })}`)
      .then((response) => (response.ok ? response.json() : []))
      .catch(() => []);
    if (requestedText === typedText && document.activeElement === input) showCompletions(completions);
  }

  input.addEventListener('input', () => {
    typedText = input.value;
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(fetchCompletions, AUTOCOMPLETE_DEBOUNCE_MS);
  });
  input.addEventListener('keydown', (event) => {
    // During IME composition, such as of a Hangul syllable, the input method handles the keys.
    if (list.hidden || event.isComposing) return;
    if (event.key === 'Escape') showCompletions([]);
    else if (event.key === 'ArrowDown') moveSelection(1);
    else if (event.key === 'ArrowUp') moveSelection(-1);
    else return;
    event.preventDefault();
  });
  input.addEventListener('blur', () => showCompletions([]));
  list.addEventListener('mousedown', (event) => event.preventDefault());
  list.addEventListener('click', ({ target }) => {
    if (target === list) return;
    input.value = target.textContent;
    input.form.requestSubmit();
  });
}

/** Patches `node` in place to equal `newNode`, which preserves focus, selection and scroll position. */
function patchNode(node, newNode) {
  if (node.isEqualNode(newNode)) return;
  const hasSameShape =
    node instanceof Element &&
    node.cloneNode().isEqualNode(newNode.cloneNode()) &&
    node.childNodes.length === newNode.childNodes.length;
  if (!hasSameShape) return node.replaceWith(newNode);
  const children = [...newNode.childNodes];
  for (const [index, child] of [...node.childNodes].entries()) patchNode(child, children[index]);
}

/** Polls the page and patches each `data-live` element, unless the tab is hidden or updates are paused. */
async function startAutoRefresh(controls) {
  const pauseButton = controls.querySelector('button');
  pauseButton.hidden = false;
  pauseButton.addEventListener('click', () => {
    pauseButton.ariaPressed = String(pauseButton.ariaPressed !== 'true');
  });
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_INTERVAL_MS));
    if (document.hidden || pauseButton.ariaPressed === 'true') continue;
    const text = await fetch(controls.dataset.source, { headers: { 'x-requested-with': 'fetch' } })
      .then((response) => (response.ok ? response.text() : ''))
      .catch(() => '');
    controls.querySelector('[role=status]').textContent = text ? '' : controls.dataset.errorMessage;
    for (const newNode of new DOMParser().parseFromString(text, 'text/html').querySelectorAll('[data-live]')) {
      const element = document.getElementById(newNode.id);
      if (element) patchNode(element, newNode);
    }
  }
}

/** When the final results replace the interim ones, moves the focus to the link with the same URL. */
function preserveFocus() {
  let focusedUrl;
  document.addEventListener('focusin', ({ target }) => {
    focusedUrl = target.closest('.interim') ? target.href : undefined;
  });
  document.addEventListener('DOMContentLoaded', () => {
    [...document.querySelectorAll('.results:not(.interim) a')].find(({ href }) => href === focusedUrl)?.focus();
  });
}

const searchInput = document.querySelector('.search input[name=q]');
enableAutocomplete(searchInput);
preserveFocus();
// The script is async, so it may run before the document is parsed.
const documentParsed = new Promise((resolve) => {
  if (document.readyState === 'loading') document.addEventListener('DOMContentLoaded', resolve);
  else resolve();
});
documentParsed.then(() => document.querySelectorAll('#live').forEach(startAutoRefresh));
// A browser may keep even a `no-store` page in its back/forward cache, past the end of the session.
if (document.body.hasAttribute('data-private')) {
  addEventListener('pagehide', ({ persisted }) => persisted && document.body.replaceChildren());
  addEventListener('pageshow', ({ persisted }) => persisted && location.reload());
}
document.addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target.matches('input, select, textarea')) return;
  event.preventDefault();
  searchInput.focus();
  searchInput.select();
});
