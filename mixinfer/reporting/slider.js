// Shows one of the priors that Python has worked out. The plot is 600 wide and 200 high.
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("slider-data").textContent);
const family = element("family");
const slider = element("slider");

function line(heights) {
  const points = heights.map((y, i) => `${(600 * (i + 0.5)) / heights.length} ${200 * (1 - y)}`);
  return points.length ? `M${points.join("L")}` : "";
}

function showStep() {
  const step = data.families[family.selectedIndex].steps[slider.valueAsNumber];
  element("prior-label").textContent = step.label;
  element("limit").textContent = step.limit;
  element("bayes-factor").textContent = step.bayes_factor;
  slider.setAttribute("aria-valuetext", step.label);
  element("prior").setAttribute("d", line(step.prior));
  element("posterior").setAttribute("d", step.posterior.length ? `${line(step.posterior)}V200H0Z` : "");
  const limit = element("limit-line");
  limit.style.display = step.at === null || step.at > 1 ? "none" : "";
  for (const end of ["x1", "x2"]) limit.setAttribute(end, 600 * step.at);
}

function showFamily() {
  const { steps, start } = data.families[family.selectedIndex];
  slider.max = steps.length - 1;
  slider.value = start;
  slider.disabled = steps.length === 1;
  showStep();
}

for (const { name } of data.families) family.add(new Option(name));
element("likelihood").setAttribute("d", line(data.likelihood));
family.addEventListener("change", showFamily);
slider.addEventListener("input", showStep);
showFamily();
