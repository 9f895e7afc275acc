// Long tables get a filter, and the contents show where the reader is.
const FEWEST_ROWS_TO_FILTER = 20;

for (const table of document.querySelectorAll(".block table")) {
  const rows = [...table.tBodies[0].rows];
  if (rows.length < FEWEST_ROWS_TO_FILTER) continue;
  const input = Object.assign(document.createElement("input"), { type: "search", className: "filter" });
  input.placeholder = input.ariaLabel = `Filter ${rows.length.toLocaleString("en")} rows`;
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    table.classList.toggle("filtered", input.value !== "");
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
  table.parentElement.before(input);
}

const reading = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      for (const link of document.querySelectorAll("nav a")) {
        link.ariaCurrent = link.hash === `#${target.id}` ? "true" : null;
      }
    }
  },
  { rootMargin: "-20% 0px -79% 0px" },
);
document.querySelectorAll("section").forEach((section) => reading.observe(section));
