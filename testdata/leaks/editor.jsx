// An editor that is opened and closed. If the page has data-leak, its effect has no cleanup.
import { useEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { createRoot } from "react-dom/client";

function loadDraft() {
  return new Array(20000).fill(0.5);
}

function Editor() {
  const [draft] = useState(loadDraft);
  const box = useRef(null);
  useEffect(() => {
    const element = box.current;
    const fit = () => element.setAttribute("title", `${draft.length} at ${innerWidth}`);
    addEventListener("resize", fit);
    if (!document.body.dataset.leak) return () => removeEventListener("resize", fit);
  }, [draft]);
  return <ol ref={box}>{draft.slice(0, 20).map((line, i) => <li key={i} onClick={() => {}}>{line}</li>)}</ol>;
}

const root = createRoot(document.getElementById("root"));
window.action = async () => {
  flushSync(() => root.render(<Editor />));
  await new Promise(requestAnimationFrame);
  flushSync(() => root.render(<p>Closed</p>));
};
document.title = "ready";
