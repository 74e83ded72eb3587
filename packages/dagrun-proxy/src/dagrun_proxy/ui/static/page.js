// The page reads without this script. It adds Airflow's theme, links out of Airflow's frame, and the arrow keys.

const airflow = parent.document.documentElement;
const isFramed = parent !== window;

function followTheme() {
  const theme = isFramed ? (airflow.classList.contains("dark") ? "dark" : "light") : localStorage.getItem("theme");
  document.documentElement.dataset.theme = theme;
}
followTheme();
if (isFramed) new MutationObserver(followTheme).observe(airflow, { attributeFilter: ["class"] });

// A link in Airflow's frame can only load into that frame, so Airflow's own document follows it instead.
addEventListener("click", (event) => {
  const link = event.target.closest("a[target]");
  if (!link || !isFramed) return;
  event.preventDefault();
  const target = event.ctrlKey || event.metaKey ? "_blank" : link.target;
  Object.assign(parent.document.createElement("a"), { href: link.href, rel: link.rel, target }).click();
});

// Tab stops at each row's latest cell, and the arrow keys reach the others.
addEventListener("keydown", (event) => {
  if (!event.target.matches(".cell")) return;
  const newestFirst = (row) => [...(row?.querySelectorAll(".cell") ?? [])].reverse();
  const row = event.target.closest("tr");
  const place = newestFirst(row).indexOf(event.target);
  const inRow = (other) => newestFirst(other)[place] ?? newestFirst(other).at(-1);
  const next = {
    ArrowLeft: newestFirst(row)[place + 1],
    ArrowRight: newestFirst(row)[place - 1],
    ArrowUp: inRow(row.previousElementSibling),
    ArrowDown: inRow(row.nextElementSibling),
  }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

// Airflow 3.1.0 keeps its login in the browser's storage, and accepts it only in a header.
addEventListener("DOMContentLoaded", async () => {
  const token = localStorage.getItem("token");
  if (!token || !document.getElementById("login")) return;
  const answer = await fetch(location.href, { headers: { Authorization: `Bearer ${token}` } });
  document.body.replaceWith(new DOMParser().parseFromString(await answer.text(), "text/html").body);
});
