// Draws the charts that charts.py describes.
//
// Names come from traces. Every formatter is therefore a function, never an ECharts template
// string, no label uses rich text, and tooltips are built from text nodes.
(() => {
  "use strict";

  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(`--${name}`).trim();
  const number = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 4 });
  const text = { color: colour("muted"), fontSize: 12 };
  const NARROW = 600;
  // By the digit that stands for each in a timeline.
  const OWNERS = {
    0: ["Tensor cores", "matmul"],
    1: ["Other matmuls", "other_matmul"],
    2: ["Memory-bound", "memory_bound"],
    3: ["Other kernels", "other_compute"],
    4: ["Communication", "comm"],
    5: ["Copies", "copy"],
    ".": ["Idle", "idle"],
  };

  function tip(...lines) {
    const box = document.createElement("div");
    box.className = "tip";
    for (const line of lines) box.appendChild(document.createElement("div")).textContent = line;
    return box;
  }

  const tooltip = (formatter, more) => ({ confine: true, borderColor: colour("rule"), formatter, ...more });

  const legend = (names) => ({
    data: names, top: 0, left: 0, padding: 0, icon: "roundRect", itemWidth: 12, itemHeight: 12,
    selectedMode: false, textStyle: text,
  });

  // The room that a legend takes once it has wrapped.
  const legendHeight = (names, width) =>
    14 + 22 * Math.ceil(names.reduce((sum, name) => sum + 34 + 6.6 * name.length, 0) / width);

  const valueAxis = (format, more) => ({
    type: "value", axisLine: { show: false }, axisTick: { show: false }, nameTextStyle: text,
    splitLine: { lineStyle: { color: colour("rule") } },
    axisLabel: { ...text, hideOverlap: true, formatter: format }, ...more,
  });

  const categoryAxis = (data, label, more) => ({
    type: "category", data, axisLine: { show: false }, axisTick: { show: false },
    nameTextStyle: text, axisLabel: { ...text, ...label }, ...more,
  });

  const rowLabels = (room) => ({
    color: colour("ink"), fontSize: room < 200 ? 11 : 13, lineHeight: 13, interval: 0,
    width: room - 12, overflow: "break",
  });

  function waterfall({ bars, unit }, width) {
    const room = width < NARROW ? 150 : 320;
    const most = Math.max(...bars.flatMap((bar) => [bar.start, bar.end]));
    const renderItem = ({ dataIndex }, api) => {
      const bar = bars[dataIndex];
      const [from, y] = api.coord([bar.start, dataIndex]);
      const [to] = api.coord([bar.end, dataIndex]);
      const pitch = api.size([0, 1])[1];
      const children = [
        {
          type: "rect",
          shape: { x: Math.min(from, to), y: y - 9, width: Math.max(Math.abs(to - from), 1), height: 18, r: 2 },
          // A negative row gives points back, and is pale as in the ledger.
          style: { fill: colour(bar.family), opacity: unit === "%" && !bar.is_total && to > from ? 0.4 : 1 },
        },
        {
          type: "text", x: Math.max(from, to) + 6, y,
          style: {
            text: bar.text, fill: colour("ink"), verticalAlign: "middle", fontSize: 12.5,
            fontFamily: style.fontFamily, fontWeight: bar.is_total ? 600 : 400,
          },
        },
      ];
      if (dataIndex < bars.length - 1) {
        const shape = { x1: to, y1: y + 9, x2: to, y2: y + pitch - 9 };
        children.push({ type: "line", shape, style: { stroke: colour("muted"), lineWidth: 1 } });
      }
      return { type: "group", children };
    };
    return {
      height: 30 + bars.length * (width < NARROW ? 32 : 27),
      grid: { left: room, right: 66, top: 2, bottom: 24, outerBoundsMode: "none" },
      xAxis: valueAxis((value) => number(value) + unit, { min: bars[0].start, max: most > 100.001 || unit !== "%" ? null : 100 }),
      yAxis: categoryAxis(bars.map((bar) => bar.label), rowLabels(room), { inverse: true }),
      tooltip: tooltip(({ dataIndex }) => tip(bars[dataIndex].label, bars[dataIndex].text)),
      series: {
        type: "custom", renderItem, encode: { x: [0, 1], y: 2 },
        data: bars.map((bar, place) => [bar.start, bar.end, place]),
      },
    };
  }

  function steps({ keys, series, outliers, most_ms }, width) {
    const names = series.map((each) => each.label);
    const total = (place) => series.reduce((sum, each) => sum + each.values[place], 0);
    const top = legendHeight(names, width) + 6;
    const describe = ([{ dataIndex }]) => tip(
      `Step ${keys[dataIndex]}: ${number(total(dataIndex))} ms`,
      ...series.map((each) => `${each.label}: ${number(each.values[dataIndex])} ms`),
    );
    return {
      height: 230 + top,
      legend: legend(names),
      grid: { left: 70, right: 8, top, bottom: 40 },
      xAxis: categoryAxis(keys, {}, { name: "step", nameLocation: "middle", nameGap: 24 }),
      yAxis: valueAxis((value) => `${number(value)} ms`),
      tooltip: tooltip(describe, { trigger: "axis", axisPointer: { type: "shadow" } }),
      series: [
        ...series.map((each) => ({
          type: "bar", name: each.label, data: each.values, stack: "step", stackStrategy: "all",
          color: colour(each.family), barMaxWidth: 56, barCategoryGap: "18%",
        })),
        {
          type: "scatter", data: outliers.map((place) => [place, total(place)]), color: colour("ink"),
          symbol: "triangle", symbolRotate: 180, symbolSize: 9, symbolOffset: [0, -9],
        },
        // Unseen, it stretches the axis to that of the chart beside this one.
        { type: "scatter", data: [[0, most_ms]], symbolSize: 0 },
      ],
    };
  }

  function heat({ ranks, rows }, width) {
    const room = width < NARROW ? 130 : 320;
    const cell = Math.min((width - room) / ranks.length, 90);
    const data = rows.flatMap((row, y) => row.points.map((points, x) => [x, y, points - row.median]));
    const isWide = cell < 4;
    const oddness = (each) => Math.abs(each[2]);
    // At least 5 points, so that ranks that agree look alike.
    const reach = data.reduce((most, each) => Math.max(most, oddness(each)), 5);
    const points = ([x, y]) => rows[y].points[x];
    return {
      height: 44 + rows.length * 28,
      grid: {
        left: room, width: cell * ranks.length, top: 2, bottom: 42, outerBoundsMode: "none",
        show: isWide, backgroundColor: colour("wash"), borderWidth: 0,
      },
      xAxis: categoryAxis(ranks, {}, { name: "rank", nameLocation: "middle", nameGap: 26 }),
      yAxis: categoryAxis(rows.map((row) => row.label), rowLabels(room), { inverse: true }),
      visualMap: {
        show: false, min: -reach, max: reach, dimension: 2,
        inRange: { color: ["#3f9bd6", colour("wash"), "#ec8a2f"] },
      },
      tooltip: tooltip(({ value }) => tip(
        `Rank ${ranks[value[0]]}`, rows[value[1]].label,
        `${points(value).toFixed(2)} points; the median is ${rows[value[1]].median.toFixed(2)}`,
      )),
      series: {
        // A wide map has marks for the odd ranks alone, which thin cells would hide.
        type: isWide ? "scatter" : "heatmap", progressive: 0, symbol: "rect", symbolSize: [4, 24],
        data: isWide ? data.filter((each) => oddness(each) > reach / 20).sort((a, b) => oddness(a) - oddness(b)) : data,
        itemStyle: { opacity: 1, borderColor: "#fff", borderWidth: cell >= 12 ? 2 : 0 },
        label: { show: cell >= 34, color: colour("ink"), formatter: ({ value }) => points(value).toFixed(1) },
      },
    };
  }

  function roofline({ peak_tflops, memory_gbs, shapes }, width) {
    const symbols = { attention: "diamond", conv: "rect" };
    const palette = ["matmul", "memory_bound", "useful", "comm", "copy", "other_compute"].map(colour);
    const groupOf = (shape) => `${shape.precision} ${shape.kind}`.trim();
    const groups = [...new Set(shapes.map(groupOf))];
    const ridge = (peak_tflops * 1000) / memory_gbs;
    const below = (values) => 10 ** Math.floor(Math.log10(Math.min(...values)));
    const above = (values) => 10 ** Math.ceil(Math.log10(Math.max(...values)));
    const intensities = [ridge / 2, ridge * 2, ...shapes.map((shape) => shape.flops_per_byte)];
    const [left, right] = [below(intensities), above(intensities)];
    const rates = [(left * memory_gbs) / 1000, peak_tflops, ...shapes.map((shape) => shape.tflops)];
    const roof = `Roof: ${number(memory_gbs)} GB/s, ${number(peak_tflops)} TFLOP/s`;
    const names = [...groups, { name: roof, icon: "path://M0 0h12v2H0z" }];
    const axis = (name, nameGap, min, max) => valueAxis(number, {
      type: "log", name, nameGap, nameLocation: "middle", min, max, minorSplitLine: { show: true },
      axisLabel: { ...text, formatter: number, showMaxLabel: max === above([max]) },
    });
    return {
      height: 380,
      legend: { ...legend(names), icon: null },
      grid: { left: 64, right: 24, top: legendHeight([...groups, roof], width), bottom: 46 },
      xAxis: axis("FLOPs a byte", 28, left, right),
      yAxis: axis("TFLOP/s", 46, below(rates), Math.max(...rates) * 2),
      tooltip: tooltip(({ data: { shape } }) => tip(
        shape.label, `${number(shape.tflops)} TFLOP/s ${shape.precision}`,
        `${number(shape.flops_per_byte)} FLOPs a byte; ${shape.points.toFixed(2)}% of the time`,
      )),
      series: [
        {
          type: "line", name: roof, silent: true, symbol: "none", color: colour("total"),
          data: [[left, rates[0]], [ridge, peak_tflops], [right, peak_tflops]],
        },
        ...groups.map((group, place) => ({
          type: "scatter", name: group, color: palette[place % palette.length],
          symbol: symbols[group.split(" ").pop()] ?? "circle",
          itemStyle: { opacity: 0.7, borderColor: "#fff" },
          data: shapes.filter((shape) => groupOf(shape) === group).map((shape) => ({
            shape, value: [shape.flops_per_byte, shape.tflops], symbolSize: 6 + 6 * Math.sqrt(shape.points),
          })),
        })),
      ],
    };
  }

  // Each run of one character in a lane, as [lane, from ms, to ms, is the thin lane].
  function runs(lanes, field, character) {
    const pattern = new RegExp(`[${character}]+`, "g");
    return lanes.flatMap((lane, place) => [...lane[field].matchAll(pattern)].map((run) => {
      const ms = lane.ms / lane[field].length;
      return [place, run.index * ms, (run.index + run[0].length) * ms, Number(field === "comm")];
    }));
  }

  function timeline({ lanes }, width) {
    const series = Object.entries(OWNERS).map(([digit, [name, family]]) => ({
      type: "custom", name, color: colour(family), clip: true, progressive: 0, encode: { x: [1, 2], y: 0 },
      data: [...runs(lanes, "owners", digit), ...(family === "comm" ? runs(lanes, "comm", "1") : [])],
      renderItem: (_, api) => {
        const [from, y] = api.coord([api.value(1), api.value(0)]);
        const [to] = api.coord([api.value(2), api.value(0)]);
        const [top, height] = api.value(3) ? [11, 6] : [-15, 24];
        return { type: "rect", shape: { x: from, y: y + top, width: to - from, height }, style: { fill: colour(family) } };
      },
    })).filter((each) => each.data.length);
    const names = series.map((each) => each.name);
    const top = legendHeight(names, width) - 6;
    return {
      height: top + 56 + lanes.length * 42,
      legend: legend(names),
      grid: { left: 16 + 7 * Math.max(...lanes.map((lane) => lane.label.length)), right: 12, top, bottom: 56 },
      xAxis: valueAxis((value) => `${number(value)} ms`, { min: 0, max: Math.max(...lanes.map((lane) => lane.ms)) }),
      yAxis: categoryAxis(lanes.map((lane) => lane.label), { color: colour("ink"), interval: 0 }, { inverse: true }),
      dataZoom: {
        type: "slider", filterMode: "weakFilter", height: 14, bottom: 8, showDataShadow: false,
        showDetail: false, brushSelect: false, fillerColor: colour("wash"), borderColor: colour("rule"),
      },
      tooltip: tooltip(({ seriesName, value }) =>
        tip(seriesName, `${lanes[value[0]].label}: ${number(value[1])} to ${number(value[2])} ms`)),
      series,
    };
  }

  const DRAW = { waterfall, steps, heat, roofline, timeline };

  function show(element, data) {
    const chart = echarts.init(element, null, { renderer: "svg", height: 1 });
    let drawnWidth = 0;
    const draw = () => {
      const width = element.clientWidth;
      if (!width || width === drawnWidth) return;
      drawnWidth = width;
      const { height, ...option } = DRAW[data.type](data, width);
      chart.resize({ width, height });
      chart.setOption({ animation: false, textStyle: { fontFamily: style.fontFamily }, ...option }, true);
      // So that it scales to the paper in print.
      element.querySelector("svg").setAttribute("viewBox", `0 0 ${width} ${height}`);
    };
    draw();
    addEventListener("resize", draw);
  }

  const charts = JSON.parse(document.getElementById("chart-data").textContent);
  for (const [id, data] of Object.entries(charts)) show(document.getElementById(id), data);
})();
