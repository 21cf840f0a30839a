<?xml version="1.0" encoding="utf-8" ?>
<Snapshot date="Mon Jan  1 00:00:00 2024" unixtime="1704067200" stats="1" options="-s -o snapshot">
<Nodes>
  <Node id="0xb0">
    <NodeDesc>r&amp;d &lt;1&gt; hfi1_0</NodeDesc>
    <NodeGUID>0x00000000000000b0</NodeGUID>
    <NodeType>FI</NodeType><NodeType_Int>1</NodeType_Int>
    <NumPorts>1</NumPorts>
    <PortInfo id="0xb0:1">
      <PortNum>1</PortNum><GUID>0xb0</GUID><EndPortLID>0x00010002</EndPortLID>
      <M_Key>0x0000000000000000</M_Key>
      <PortState_Int>4</PortState_Int>
      <LinkWidthEnabled_Int>8</LinkWidthEnabled_Int><LinkWidthActive_Int>0x8</LinkWidthActive_Int>
      <LinkWidthDowngradeTxActive_Int>8</LinkWidthDowngradeTxActive_Int>
      <LinkWidthDowngradeRxActive_Int>4</LinkWidthDowngradeRxActive_Int>
      <LinkSpeedEnabled_Int>2</LinkSpeedEnabled_Int><LinkSpeedActive_Int>2</LinkSpeedActive_Int>
      <PortStatus>
        <XmitData>9000000000</XmitData><CongDiscards>4</CongDiscards><RcvErrors>2000</RcvErrors>
        <LinkErrorRecovery>3</LinkErrorRecovery><LinkQualityIndicator>5</LinkQualityIndicator>
      </PortStatus>
    </PortInfo>
  </Node>
  <Node id="0xa0">
    <NodeDesc>edge1</NodeDesc>
    <NodeGUID>160</NodeGUID><NodeType_Int>2</NodeType_Int><NumPorts>48</NumPorts>
    <PortInfo id="0xa0:0"><PortNum>0</PortNum><GUID>0xa0</GUID><EndPortLID>1</EndPortLID></PortInfo>
    <PortInfo id="0xa0:7">
      <PortNum>7</PortNum><EndPortLID>1</EndPortLID><PortState_Int>4</PortState_Int>
      <LinkWidthActive_Int>8</LinkWidthActive_Int><LinkSpeedActive_Int>2</LinkSpeedActive_Int>
      <PortStatus><RcvData>9000000000</RcvData><RcvErrors>0</RcvErrors></PortStatus>
    </PortInfo>
  </Node>
</Nodes>
<SMs><SM id="0xb0:1"><PortGUID>0xb0</PortGUID><State_Int>3</State_Int></SM></SMs>
<Links>
  <Link id="0xb0:1">
    <From><NodeGUID>0xb0</NodeGUID><PortNum>1</PortNum></From>
    <To><NodeGUID>0xa0</NodeGUID><PortNum>7</PortNum></To>
  </Link>
</Links>
<McMembers/>
</Snapshot>
