// One participant's answers. Each is stored in the browser as it is given, so that a reload loses none.
const COLUMNS = ["study", "participant", "trial", "stimulus", "response", "rt_ms", "shown_ms", "showings", "px_per_degree"];
const STORE = `phosight ${PLAN.study} ${PLAN.participant}`;

const record = {
  read: () => JSON.parse(localStorage.getItem(STORE)) ?? { answers: [], showings: 0 },
  change: (changes) => localStorage.setItem(STORE, JSON.stringify({ ...record.read(), ...changes })),
  erase: () => localStorage.removeItem(STORE),

  add(answer) {
    const { answers, showings } = record.read();
    // If the page is open twice, the first answer stands.
    if (answer.trial === answers.length + 1) record.change({ answers: [...answers, { ...answer, showings }], showings: 0 });
  },

  download() {
    // A leading ' keeps a spreadsheet from running text as a formula.
    const cell = (value) => `"${String(value).replace(/^(?='*[=+\-@])/, "'").replaceAll('"', '""')}"`;
    const rows = record.read().answers.map((answer) => COLUMNS.map((name) => cell(answer[name] ?? PLAN[name])));
    const text = `\ufeff${[COLUMNS, ...rows].map((row) => row.join(",")).join("\r\n")}\r\n`;
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    link.download = `${PLAN.study}-participant-${PLAN.participant}.csv`;
    link.click();
  },
};
