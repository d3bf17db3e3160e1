// Runs in a page, to find where --click must click. It leaves nothing behind.
/* exported locate, nextFrame */

const CONTROLS = "a[href], button, input, select, textarea, summary, label, [role], [onclick], [tabindex]";

/** @returns {Promise<void>} Resolves once the page has drawn a frame, or would have. */
function nextFrame() {
  const FRAME_PATIENCE_MS = 100;
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, FRAME_PATIENCE_MS);
    requestAnimationFrame(() => {
      clearTimeout(timer);
      setTimeout(resolve);
    });
  });
}

/**
 * @param {string} selector CSS, or text= and the words on the element.
 * @returns {Promise<{x?: number, y?: number, problem: string}>}
 */
async function locate(selector) {
  const matches = matchesOf(selector);
  if (matches.length === 0) return { problem: "matched nothing" };
  const visible = matches.filter(isVisible);
  if (visible.length === 0) return { problem: "matched only what is hidden" };
  const enabled = visible.filter((element) => !element.closest(":disabled, [aria-disabled=true]"));
  if (enabled.length === 0) return { problem: "matched only what is disabled" };
  // A dialog's button may have a namesake behind the dialog.
  const element = enabled.find(scrollsWithinReach);
  if (!element) return { problem: "matched only what another element covers" };
  const before = centreInTab(element);
  await nextFrame();
  const after = centreInTab(element);
  const stayed = before.x === after.x && before.y === after.y && isOnTop(element);
  return { ...after, problem: stayed ? "" : "matched an element that did not stand still" };
}

/**
 * @param {Document | ShadowRoot} root
 * @returns {(Document | ShadowRoot)[]} It, with the open shadow roots and the frames of the same origin below it.
 */
function rootsFrom(root) {
  const inner = [...root.querySelectorAll("*")].map(
    (element) => element.shadowRoot ?? /** @type {HTMLIFrameElement} */ (element).contentDocument,
  );
  return [root, ...inner.flatMap((each) => (each ? rootsFrom(each) : []))];
}

/**
 * @param {string} selector
 * @returns {Element[]} The best first.
 */
function matchesOf(selector) {
  const everywhere = (/** @type {string} */ css) => rootsFrom(document).flatMap((root) => [...root.querySelectorAll(css)]);
  if (!selector.startsWith("text=")) return everywhere(selector);

  const [, quote, words] = /^text=(["']?)(.*)\1$/s.exec(selector) ?? [];
  const wanted = plain(words);
  const containing = everywhere(":not(html, head, head *, script, style)").filter((element) => textOf(element).includes(wanted));
  /** @type {Set<Element | null>} */
  const parents = new Set(containing.map((element) => element.parentElement));
  const innermost = containing.filter((element) => !parents.has(element));
  const exact = innermost.filter((element) => textOf(element) === wanted);
  const candidates = quote || exact.some(isVisible) ? exact : innermost;
  // A link and the heading of its page often have the same words.
  const isControl = (/** @type {Element} */ element) => Number(element.closest(CONTROLS) !== null);
  const isLinkOrButton = (/** @type {Element} */ element) => Number(element.closest("a, button") !== null);
  return candidates.sort((a, b) => isLinkOrButton(b) - isLinkOrButton(a) || isControl(b) - isControl(a));
}

/** @param {string} text */
function plain(text) {
  return text.replace(/\s+/g, " ").trim().toLowerCase();
}

/** @param {Element} element */
function textOf(element) {
  const isButton = element.matches("input[type=button], input[type=submit], input[type=reset]");
  return plain(isButton ? /** @type {HTMLInputElement} */ (element).value : (element.textContent ?? ""));
}

/** @param {Element} element */
function isVisible(element) {
  return boxOf(element) !== undefined && element.checkVisibility({ checkVisibilityCSS: true });
}

/**
 * @param {Element} element
 * @returns {DOMRect | undefined} Its first box, since the middle of a link that wraps may lie beside it.
 */
function boxOf(element) {
  return [...element.getClientRects()].find((box) => box.width > 0 && box.height > 0);
}

/** @param {Element} element */
function centre(element) {
  const box = boxOf(element) ?? new DOMRect();
  return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
}

/** @param {Element} element */
function centreInTab(element) {
  const point = centre(element);
  for (let frame = frameOf(element); frame; frame = frameOf(frame)) {
    const box = frame.getBoundingClientRect();
    point.x += box.x + frame.clientLeft;
    point.y += box.y + frame.clientTop;
  }
  return point;
}

/** @param {Element} element */
function frameOf(element) {
  return element.ownerDocument.defaultView?.frameElement;
}

/** @param {Element} element */
function isOnTop(element) {
  const { x, y } = centre(element);
  const top = /** @type {Document | ShadowRoot} */ (element.getRootNode()).elementFromPoint(x, y);
  // A button's label may let the pointer through to the button.
  return top !== null && (element.contains(top) || top === element.closest(CONTROLS));
}

/** @param {Element} element */
function scrollsWithinReach(element) {
  if (frameOf(element) || !isOnTop(element)) element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  return isOnTop(element);
}
