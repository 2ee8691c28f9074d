// This module starts an exported page, which shows one run read-only from data in the same file.

import { runPage } from "./run.js";

const data = JSON.parse(document.getElementById("data").textContent);
const details = new Map(data.details);

const host = { details: async (span) => ({ ...details.get(span), parts: data.parts }) };

runPage(document.getElementById("page"), host)(data.run);
